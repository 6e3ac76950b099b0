# One band of one strip, from source rows to target rows, a few rows at a time:
#
#     fetch -> [across] -> ring -> down -> [across] -> deliver
#
# A step with nothing to do is skipped, and its neighbour reads or writes in place.

cdef enum:
    PAGE = 4096


cdef struct Tile:
    const Job* job
    const Stage* stage
    const Strip* strip
    const uint8_t* source  # row 0, at the strip's first source pixel
    uint8_t* target        # row 0, at the strip's first pixel
    ptrdiff_t source_length, length  # elements in the strip's source and target rows
    bint packed     # source pixels and channels are adjacent
    bint in_place   # the first pass can read the source as it is
    bint converts   # the last pass cannot write the target as it is
    bint spills     # the last pass writes it past the caches
    bint relays     # `deliver` does that, because the rows are not whole cache lines
    Packing packing
    uint8_t* spare  # one row, for packing
    uint8_t* zeros  # one row
    uint8_t* fetched
    uint8_t* ring
    uint8_t* middles
    uint8_t* results


cdef size_t set_up(Tile* tile, const Job* job, uintptr_t scratch) noexcept nogil:
    """Fill in what a job's tiles have in common, and return the working memory's size."""
    cdef const Stage* stage = job.stage
    cdef ptrdiff_t size = size_of(stage.source)
    cdef uintptr_t fetched = scratch + 2 * stage.source_pitch
    cdef uintptr_t middles = fetched + stage.batch * stage.source_pitch * stage.across_first
    cdef uintptr_t results = middles + stage.batch * stage.middle_pitch
    cdef uintptr_t ring = results + stage.batch * stage.result_pitch
    tile.job, tile.stage = job, stage
    tile.packed = job.source_channel == size and job.source_pixel == stage.channels * size
    tile.in_place = (
        tile.packed and stage.reads == stage.source
        and not (stage.premultiply or job.source_swapped)
    )
    tile.spare, tile.zeros = <uint8_t*>scratch, <uint8_t*>(scratch + stage.source_pitch)
    tile.fetched, tile.middles = <uint8_t*>fetched, <uint8_t*>middles
    tile.results, tile.ring = <uint8_t*>results, <uint8_t*>ring
    if stage.across_first:
        ring += stage.ring_rows * stage.middle_pitch
    elif not tile.in_place:
        ring += stage.ring_rows * stage.source_pitch
    return ring + OVERREAD - scratch


cdef size_t scratch_size(const Job* job) noexcept nogil:
    cdef Tile tile
    return set_up(&tile, job, 0)


cdef inline void choose_stores(Tile* tile) noexcept nogil:
    """Only the loops that wait on their stores gain by passing the caches by."""
    cdef const Stage* stage = tile.stage
    cdef const Job* job = tile.job
    cdef uintptr_t edges = <uintptr_t>tile.target | job.target_row
    tile.converts = stage.writes != stage.target or stage.unpremultiply or job.target_swapped
    tile.spills = tile.relays = False
    if not (CAN_STREAM and job.spills) or tile.converts or stage.patches or stage.hollow:
        return
    cdef bint ends_down = stage.has_down and not stage.blends and (
        stage.across_first or not stage.has_across
    )
    if (edges | tile.length * size_of(stage.target)) % 64 == 0:
        tile.spills = ends_down or stage.blends or stage.arithmetic == COPY
    else:
        tile.converts = tile.relays = ends_down and stage.down.loop == LOOP_REAL and (
            size_of(stage.target) >= 4
        )


cdef void fetch(const Tile* tile, uint8_t* to, const uint8_t* row) noexcept nogil:
    """Copy a source row, in the type that the first pass reads."""
    cdef const Stage* stage = tile.stage
    cdef ptrdiff_t n = tile.source_length
    cdef uint8_t* packed = to if stage.reads == stage.source else tile.spare
    if not tile.packed:
        pack_row(packed, row, tile.job, &tile.packing, tile.strip.source1 - tile.strip.source0)
        row = packed
    elif packed == to or tile.job.source_swapped:
        row = <const uint8_t*>memcpy(packed, row, n * size_of(stage.source))
    if tile.job.source_swapped:
        swap_bytes(packed, n, size_of(stage.source))
    if packed != to and stage.reads == F32:
        to_reals(<float*>to, row, stage.source, n)
    elif packed != to:
        to_reals(<double*>to, row, stage.source, n)
    if stage.premultiply:
        apply_alpha(to, stage.reads, n, stage.premultiply, False)


cdef void deliver(const Tile* tile, ptrdiff_t y, ptrdiff_t rows) noexcept nogil:
    """Move rows from `results` to the target, in its type."""
    cdef const Stage* stage = tile.stage
    cdef ptrdiff_t r, n = tile.length, size = size_of(stage.target)
    cdef uint8_t* result
    cdef uint8_t* to
    for r in range(rows):
        result = tile.results + r * stage.result_pitch
        to = tile.target + (y + r) * tile.job.target_row
        if stage.arithmetic == DOUBLE_EACH:
            settle(<double*>result, stage.target, n)
        if stage.unpremultiply:
            apply_alpha(result, stage.writes, n, stage.unpremultiply, True)
        if stage.writes == stage.target:
            if tile.job.target_swapped:
                swap_bytes(result, n, size)
            if tile.relays:
                spill_row(to, result, n * size, tile.job.target_row)
            else:
                memcpy(to, result, n * size)
            continue
        if stage.writes == F32:
            from_reals(to, <const float*>result, stage.target, n)
        else:
            from_reals(to, <const double*>result, stage.target, n)
        if tile.job.target_swapped:
            swap_bytes(to, n, size)


cdef inline uint8_t* result_row(const Tile* tile, ptrdiff_t y, ptrdiff_t r) noexcept nogil:
    if tile.converts:
        return tile.results + r * tile.stage.result_pitch
    return tile.target + (y + r) * tile.job.target_row


cdef inline void find_rows(
    const Tile* tile, const uint8_t** sources, const ptrdiff_t* numbers,
    ptrdiff_t first, ptrdiff_t rows,
) noexcept nogil:
    """Point at rows for `across`, copying any whose windows would leave the array."""
    cdef const Job* job = tile.job
    cdef ptrdiff_t r, reach = tile.strip.reach
    cdef ptrdiff_t rest = (tile.stage.x.old - tile.strip.source0) * job.source_pixel
    cdef uintptr_t p
    cdef const uint8_t* source = tile.source
    cdef ptrdiff_t stride = job.source_row
    for r in range(rows):
        sources[r] = source + (numbers[first + r] if numbers else first + r) * stride
    if tile.in_place and (reach <= rest or job.dense and (
        source + max((job.source_height - 1) * stride, 0) + reach <= job.source_end
    )):
        return
    for r in range(rows):
        p = <uintptr_t>sources[r]
        if not tile.in_place or reach > rest and (
            p + reach > <uintptr_t>job.source_end
            or not job.dense and (p + reach - 1) // PAGE != (p + rest - 1) // PAGE
        ):
            fetch(tile, tile.fetched + r * tile.stage.source_pitch, sources[r])
            sources[r] = tile.fetched + r * tile.stage.source_pitch


cdef inline const uint8_t** find_upcoming(
    const Tile* tile, const uint8_t** upcoming, const ptrdiff_t* numbers,
    ptrdiff_t first, ptrdiff_t rows, ptrdiff_t end,
) noexcept nogil:
    """List source rows to prefetch, if that pays."""
    cdef ptrdiff_t r, i
    if not (tile.job.cold and tile.in_place and end):
        return NULL
    for r in range(round_up(rows, ROWS)):
        i = min(first + r, end - 1)
        upcoming[r] = tile.source + (numbers[i] if numbers else i) * tile.job.source_row
    return upcoming


cdef void go_across(
    const Tile* tile, const uint8_t** sources, uint8_t** targets, ptrdiff_t rows,
    const uint8_t** upcoming,
) noexcept nogil:
    cdef const Stage* stage = tile.stage
    cdef const Pass* step = &stage.across
    cdef ptrdiff_t r, pixel = stage.channels * size_of(step.reads)
    cdef Across call
    cdef Down wide
    if stage.wide:
        for r in range(rows):
            wide = Down(
                step, sources[r] - tile.strip.source0 * pixel, pixel, -1, step.start,
                tile.strip.x0, tile.strip.x1, targets[r],
                stage.channels * size_of(step.writes), stage.channels, 0, False,
            )
            down(&wide)
        return
    for r in range(rows, round_up(rows, ROWS)):
        sources[r], targets[r] = sources[rows - 1], targets[rows - 1]
    call = Across(
        step, tile.strip, stage.channels, rows, sources, targets, upcoming, NULL, tile.spills
    )
    across(&call)


cdef void only_across(const Tile* tile, ptrdiff_t y, ptrdiff_t y1) noexcept nogil:
    """Each output row comes from one source row."""
    cdef const uint8_t* sources[MAX_BATCH]
    cdef const uint8_t* upcoming[MAX_BATCH]
    cdef uint8_t* targets[MAX_BATCH]
    cdef ptrdiff_t r, rows
    while y < y1:
        rows = min(tile.stage.batch, y1 - y)
        find_rows(tile, sources, tile.stage.y.start, y, rows)
        for r in range(rows):
            targets[r] = result_row(tile, y, r)
        go_across(
            tile, sources, targets, rows,
            find_upcoming(tile, upcoming, tile.stage.y.start, y + ROWS, rows, y1),
        )
        if tile.converts:
            deliver(tile, y, rows)
        y += rows


cdef void across_and_blend(const Tile* tile, ptrdiff_t y, ptrdiff_t y1) noexcept nogil:
    """Each output row comes from two source rows."""
    cdef const Stage* stage = tile.stage
    cdef const uint8_t* words = stage.down.weights
    cdef const uint8_t* sources[MAX_BATCH]
    cdef const uint8_t* upcoming[MAX_BATCH]
    cdef uint8_t* targets[MAX_BATCH]
    cdef ptrdiff_t numbers[2 * MAX_BATCH]
    cdef int64_t blend[MAX_BATCH]
    cdef ptrdiff_t r, rows, i
    cdef Across call
    while y < y1:
        rows = min(stage.batch, round_up(2 * (y1 - y), ROWS))
        for r in range(rows + ROWS):
            i = min(y + r // 2, y1 - 1)
            numbers[r] = min(max(stage.y.start[i] + r % 2, 0), stage.y.old - 1)
            if r < rows:
                targets[r] = result_row(tile, y, i - y)
                i = i * stage.down.words + r % 2
                blend[r] = (<const int64_t*>words)[i] if stage.down.word_size == 8 else (
                    (<const uint32_t*>words)[i] * <uint64_t>0x100000001ULL  # in both halves
                )
        find_rows(tile, sources, numbers, 0, rows)
        for r in range(rows):
            if r % 2 >= stage.y.count[min(y + r // 2, y1 - 1)]:  # a missing tap reads zeros
                sources[r] = <uint8_t*>memset(tile.zeros, 0, tile.strip.reach)
                blend[r] = blend[r] if r % 2 else 0
        call = Across(
            &stage.across, tile.strip, stage.channels, rows, &sources[0], &targets[0],
            find_upcoming(tile, upcoming, numbers, ROWS, rows, rows + ROWS), &blend[0], tile.spills,
        )
        across(&call)
        if tile.converts:
            deliver(tile, y, min(rows // 2, y1 - y))
        y += rows // 2


cdef inline void fill_ring(
    const Tile* tile, const Down* ring, ptrdiff_t fed, ptrdiff_t rows
) noexcept nogil:
    cdef const Stage* stage = tile.stage
    cdef const uint8_t* sources[MAX_BATCH]
    cdef const uint8_t* upcoming[MAX_BATCH]
    cdef uint8_t* slots[MAX_BATCH]
    cdef ptrdiff_t r
    for r in range(rows):
        slots[r] = tile.ring + ((fed + r) & ring.mask) * ring.stride
    if not stage.across_first:
        for r in range(rows):
            fetch(tile, slots[r], tile.source + stage.feed[fed + r] * tile.job.source_row)
        return
    find_rows(tile, sources, stage.feed, fed, rows)
    go_across(
        tile, sources, slots, rows,
        find_upcoming(tile, upcoming, stage.feed, fed + ROWS, rows, stage.ready[stage.y.new - 1]),
    )
    if stage.arithmetic == DOUBLE_EACH:
        for r in range(rows):
            settle(<double*>slots[r], stage.target, tile.length)


cdef void go_down(const Tile* tile, Down* call, ptrdiff_t y, ptrdiff_t y1) noexcept nogil:
    cdef const Stage* stage = tile.stage
    cdef bint then_across = stage.has_across and not stage.across_first
    cdef const uint8_t* sources[MAX_BATCH]
    cdef const uint8_t* upcoming[MAX_BATCH]
    cdef uint8_t* targets[MAX_BATCH]
    cdef ptrdiff_t r, rows
    while y < y1:
        rows = min(stage.batch, y1 - y) if then_across or tile.converts else y1 - y
        rows = 1 if tile.relays else rows  # so that it is still in L1
        call.y0, call.y1 = y, y + rows
        if then_across:
            call.target, call.target_stride = tile.middles, stage.middle_pitch
            down(call)
            for r in range(rows):
                sources[r] = tile.middles + r * stage.middle_pitch
                targets[r] = result_row(tile, y, r)
                if stage.arithmetic == DOUBLE_EACH:
                    settle(<double*>sources[r], stage.target, tile.source_length)
            go_across(tile, sources, targets, rows, find_upcoming(
                tile, upcoming, stage.feed, stage.ready[y + rows - 1], rows,
                stage.ready[stage.y.new - 1],
            ) if stage.reads == stage.across.reads else NULL)
        else:
            call.target = result_row(tile, y, 0)
            call.target_stride = stage.result_pitch if tile.converts else tile.job.target_row
            down(call)
            if stage.arithmetic >= FLOAT_DOWN:
                redo_edges(stage, tile.strip, call)
        if tile.converts:
            deliver(tile, y, rows)
        y += rows


cdef void run_tile(const Tile* tile, ptrdiff_t y, ptrdiff_t y1) noexcept nogil:
    cdef const Stage* stage = tile.stage
    cdef ptrdiff_t fed, rows, stop
    cdef Down call
    if not stage.has_down:
        only_across(tile, y, y1)
        return
    if stage.blends and not tile.strip.partial:
        across_and_blend(tile, y, y1)
        return
    if stage.patches and tile.in_place:
        for y in range(y, y1):
            patch_row(
                result_row(tile, y, 0), tile.source, tile.job.source_row, stage, tile.strip, y
            )
            if tile.converts:
                deliver(tile, y, 1)
        return
    call.step, call.spills = &stage.down, tile.spills
    call.target_ahead = 2 * tile.job.target_row * (
        tile.job.cold and stage.across_first and not (tile.converts or tile.spills)
    )
    call.length = tile.length if stage.across_first else tile.source_length
    if tile.in_place and not stage.across_first:
        call.base, call.stride, call.mask = tile.source, tile.job.source_row, -1
        call.first = stage.y.start
        go_down(tile, &call, y, y1)
        return
    call.base, call.mask, call.first = tile.ring, stage.ring_rows - 1, stage.first
    call.stride = stage.middle_pitch if stage.across_first else stage.source_pitch
    fed = stage.first[y]
    while y < y1:
        rows = min(stage.batch, stage.ready[y1 - 1] - fed)
        if rows:
            fill_ring(tile, &call, fed, rows)
        fed += rows
        stop = y
        while stop < y1 and stage.ready[stop] <= fed:
            stop += 1
        go_down(tile, &call, y, stop)
        y = stop


cdef void run(const Job* job, ptrdiff_t unit, ptrdiff_t end, uint8_t* scratch) noexcept nogil:
    """Compute a range of a job's units."""
    cdef const Stage* stage = job.stage
    cdef ptrdiff_t channels = stage.channels, height = job.height
    cdef ptrdiff_t strip = unit % stage.strip_count, band = unit // stage.strip_count % job.bands
    cdef ptrdiff_t plane = unit // stage.strip_count // job.bands, rest, index
    cdef ptrdiff_t band_rows = (height + job.bands - 1) // job.bands
    cdef int d
    cdef Tile tile
    set_up(&tile, job, <uintptr_t>scratch)
    if not tile.packed:
        plan_packing(&tile.packing, job)
    for _ in range(end - unit):
        tile.strip = stage.strips + strip
        tile.source = job.source + tile.strip.source0 * job.source_pixel
        tile.target = job.target + tile.strip.x0 * channels * size_of(stage.target)
        rest = plane
        for d in range(job.dims - 1, -1, -1):
            index = rest % job.shape[d] if d else rest
            rest = rest // job.shape[d] if d else 0
            tile.source += index * job.source_step[d]
            tile.target += index * job.target_step[d]
        tile.source_length = (tile.strip.source1 - tile.strip.source0) * channels
        tile.length = (tile.strip.x1 - tile.strip.x0) * channels
        choose_stores(&tile)
        if band * band_rows < height:
            run_tile(&tile, band * band_rows, min(band * band_rows + band_rows, height))
        strip += 1
        if strip == stage.strip_count:
            strip, band = 0, band + 1
            if band == job.bands:
                band, plane = 0, plane + 1
    if job.spills:
        end_streams()
