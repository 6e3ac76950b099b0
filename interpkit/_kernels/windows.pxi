# The tables of the across pass: which windows each vector of outputs loads, and where in
# them its taps are.

cdef enum:
    UNCLAIMED = 128  # an index that no window answers
    SAMPLE_BLOCKS = 6


cdef inline int cover(
    ptrdiff_t* wanted, uint8_t* indices, ptrdiff_t* offsets, int windows, int picks
) noexcept nogil:
    """Cover one part's wanted bytes with the fewest windows, and say how many it took.

    The first `windows` are written; spare ones repeat the last offset and claim nothing.
    """
    cdef ptrdiff_t low, offset = 0, distance
    cdef uint8_t index[MAX_PICKS * PART]
    cdef int i, p, w = 0, used = 0
    while True:
        low = INTPTR_MAX
        for i in range(picks * PART):
            low = min(low, wanted[i])
        if low < INTPTR_MAX:
            offset, used = low, used + 1
        elif w >= windows:
            return used
        for i in range(picks * PART):
            distance = wanted[i] - offset
            index[i] = distance if distance < WINDOW else UNCLAIMED
            wanted[i] = INTPTR_MAX if distance < WINDOW else wanted[i]
        if w < windows:
            offsets[w * PARTS] = offset
            for p in range(picks):
                if 0 < w < JOINED:
                    for i in range(PART):
                        indices[p * VECTOR + i] = min(
                            indices[p * VECTOR + i], <uint8_t>(index[p * PART + i] + WINDOW)
                        )
                else:
                    memcpy(indices + (w * picks + p) * VECTOR, index + p * PART, PART)
        w += 1


cdef inline int fill_lanes(
    const Stage* stage, const Strip* strip, ptrdiff_t blocks, int lane, int picks
) noexcept nogil:
    cdef const Pass* step = &stage.across
    cdef ptrdiff_t channels = stage.channels, words = step.words, lanes = VECTOR // lane
    cdef ptrdiff_t length = (strip.x1 - strip.x0) * channels
    cdef int size = size_of(step.reads), taps = lane_taps(step.loop, step.reads)
    cdef int windows = strip.windows, needed = 0, i, j, p, part
    cdef ptrdiff_t within[MAX_PICKS][8]  # from a lane's first byte to each of its bytes, or -1
    cdef ptrdiff_t wanted[MAX_PICKS * PART]
    cdef ptrdiff_t origins[VECTOR]
    cdef ptrdiff_t pixels[VECTOR]
    cdef ptrdiff_t block, at, x, c, k
    cdef const ptrdiff_t* start = step.start
    cdef const uint8_t* weights = step.weights
    cdef uint8_t* entry
    cdef ptrdiff_t* offsets
    for p in range(picks):
        for j in range(lane):
            at, k = j % (lane // taps), p * taps + j // (lane // taps)
            within[p][j] = k * channels * size + at if at < size else -1
    for block in range(blocks):
        at = max(min(block * lanes, length - lanes), 0)  # the last overlaps the one before
        x, c = strip.x0 + at // channels, at % channels
        for i in range(lanes):
            pixels[i], origins[i] = x, ((start[x] - strip.source0) * channels + c) * size
            if i + 1 < length:
                c += 1
                if c == channels:
                    x, c = x + 1, 0
        entry = strip.vectors + block * (windows * picks + words) * VECTOR
        offsets = strip.offsets + block * record_size(windows)
        for part in range(PARTS):
            for p in range(picks):
                for i in range(PART // lane):
                    for j in range(lane):
                        wanted[p * PART + i * lane + j] = (
                            origins[part * PART // lane + i] + within[p][j]
                            if within[p][j] >= 0 else INTPTR_MAX
                        )
            needed = max(needed, cover(wanted, entry + part * PART, offsets + part, windows, picks))
        if windows == 0:
            continue
        if needed > windows:
            break
        offsets[windows * PARTS] = at * size_of(step.writes)
        offsets[windows * PARTS + 1] = False
        for x in range(pixels[0], pixels[lanes - 1] + 1):
            offsets[windows * PARTS + 1] |= step.count[x] < step.taps
        entry += windows * picks * VECTOR
        for k in range(words):
            for i in range(lanes):
                memcpy(entry + i * lane, weights + (pixels[i] * words + k) * lane, lane)
            entry += VECTOR
    return needed


cdef int fill_blocks(const Stage* stage, const Strip* strip, ptrdiff_t blocks) noexcept nogil:
    """Write entries, and return the most windows that one needs. With no windows, only count."""
    cdef int lane = lane_size(stage.across.loop, stage.across.reads)
    if strip.picks == 2:
        return fill_lanes(stage, strip, blocks, 4, 2) if lane == 4 else (
            fill_lanes(stage, strip, blocks, 8, 2)
        )
    if lane <= 2:
        return fill_lanes(stage, strip, blocks, 1, 1) if lane == 1 else (
            fill_lanes(stage, strip, blocks, 2, 1)
        )
    return fill_lanes(stage, strip, blocks, 4, 1) if lane == 4 else (
        fill_lanes(stage, strip, blocks, 8, 1)
    )


cdef double pick_cost(int windows, int picks) noexcept nogil:
    """Operations per pick. A window's load splits a cache line or has two parts."""
    if JOINED > 1:
        return 3.0 * windows / picks + max(windows - 1, 1)
    return 2.0 * windows / picks + 2 * windows - 1


cdef void choose_picks(const Stage* stage, Strip* strip) noexcept nogil:
    """Picks share their loads, but together reach further and may need more windows."""
    cdef const Pass* step = &stage.across
    cdef int taps = lane_taps(step.loop, step.reads), windows
    cdef double cost, best = 0
    cdef Strip trial = strip[0]
    strip.picks = strip.windows = 1
    if step.taps <= taps:
        return
    trial.picks, trial.windows = 1, 0
    while trial.picks <= MAX_PICKS:
        windows = fill_blocks(stage, &trial, min(strip.blocks, <ptrdiff_t>SAMPLE_BLOCKS))
        cost = pick_cost(windows, trial.picks) * round_up(step.taps, trial.picks * taps)
        if trial.picks == 1 or cost < best:
            best, strip.picks, strip.windows = cost, trial.picks, windows
        trial.picks += 1


cdef bint build_gather(Stage* stage, Strip* strip, const Strip* previous) noexcept nogil:
    cdef const Pass* step = &stage.across
    cdef ptrdiff_t lanes = VECTOR // lane_size(step.loop, step.reads)
    cdef ptrdiff_t length = (strip.x1 - strip.x0) * stage.channels
    cdef ptrdiff_t i, w, group, record, furthest = 0
    cdef size_t vectors, size
    cdef int needed
    strip.blocks = (length + lanes - 1) // lanes
    strip.partial = length * size_of(step.writes) if length < lanes else 0
    strip.vectors, strip.offsets = NULL, NULL
    if previous:
        strip.picks, strip.windows = previous.picks, previous.windows
    else:
        choose_picks(stage, strip)
    while True:
        record = record_size(strip.windows)
        vectors = strip.blocks * (strip.windows * strip.picks + step.words) * VECTOR
        size = vectors + strip.blocks * record * sizeof(ptrdiff_t)
        strip.vectors = <uint8_t*>allocate(stage, size)
        if strip.vectors == NULL:
            return False
        strip.offsets = <ptrdiff_t*>(strip.vectors + vectors)
        needed = fill_blocks(stage, strip, strip.blocks)
        if needed <= strip.windows:
            break
        release_last(stage)
        stage.table_size -= size
        strip.windows = needed
    for i in range(strip.blocks):
        for w in range(strip.windows * PARTS):
            furthest = max(furthest, strip.offsets[i * record + w])
    group = strip.picks * lane_taps(step.loop, step.reads)
    strip.reach = (
        furthest + WINDOW + (step.taps - 1) // group * group * stage.channels * size_of(step.reads)
    )
    return True
