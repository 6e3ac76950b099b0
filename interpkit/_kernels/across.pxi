# The pass along rows. Rows are bytes, whatever the channel count: for each vector of
# outputs, a table holds window offsets, byte permutations and weights. A lane gathers as
# many taps as fit in it; later taps reuse the permutation, further along the row.

cdef enum:
    ROWS = 4  # rows that share each load of the table


cdef inline int lane_size(int loop, Element reads) noexcept nogil:
    if loop == LOOP_COPY:
        return size_of(reads)
    return 2 if loop == LOOP_PAIR else 8 if reads == F64 else 4


cdef inline int lane_taps(int loop, Element reads) noexcept nogil:
    return DOT_TAPS if loop == LOOP_DOT else lane_size(loop, reads) // size_of(reads)


cdef struct Block:
    # The table's entry for one vector of outputs.
    const uint8_t* rows[ROWS]
    const ptrdiff_t* offsets
    const uint8_t* indices
    const uint8_t* weights


cdef inline void gather(vec* pixels, const Block* b, ptrdiff_t along, int windows) noexcept nogil:
    cdef vec index = load(b.indices)
    cdef int r, w
    for r in range(ROWS):
        pixels[r] = pick(b.rows[r] + along, b.offsets, index)
    for w in range(1, windows):
        index = load(b.indices + w * VECTOR)
        for r in range(ROWS):
            pixels[r] = pick_more(pixels[r], b.rows[r] + along, b.offsets + w * PARTS, index)


cdef inline void sum_pair(vec* sums, const Block* b, int windows) noexcept nogil:
    # (p . w) >> 4 without leaving 16 bits: the table holds w & 15 and -(w >> 4).
    cdef vec low = load(b.weights), high = load(b.weights + VECTOR)
    cdef int r
    gather(sums, b, 0, windows)
    for r in range(ROWS):
        sums[r] = sub_16(shr_u16(dot_u8_i8(sums[r], low), 4), dot_u8_i8(sums[r], high))


cdef inline void sum_dot(
    vec* sums, const Block* b, ptrdiff_t taps, ptrdiff_t pixel, int digits, int windows
) noexcept nogil:
    cdef vec pixels[ROWS]
    cdef vec parts[ROWS][MAX_DIGITS]
    cdef vec weight
    cdef const uint8_t* weights = b.weights
    cdef ptrdiff_t k = DOT_TAPS
    cdef int r, d
    gather(pixels, b, 0, windows)
    for d in range(digits):
        weight = load(weights + d * VECTOR)
        for r in range(ROWS):
            parts[r][d] = dot(zero(), pixels[r], weight)
    while k < taps:
        gather(pixels, b, k * pixel, windows)
        weights += digits * VECTOR
        for d in range(digits):
            weight = load(weights + d * VECTOR)
            for r in range(ROWS):
                parts[r][d] = dot(parts[r][d], pixels[r], weight)
        k += DOT_TAPS
    for r in range(ROWS):
        sums[r] = join_digits(parts[r], digits)


cdef inline vec weigh_tap(vec pixels, int tap, vec weight, Element reads) noexcept nogil:
    """The product for one of the taps that share a lane."""
    cdef int bits = 8 * size_of(reads)
    if reads == F64:
        return mul_live_f64(pixels, weight)
    if reads == F32:
        return mul_live_f32(pixels, weight)
    if reads == I16:
        pixels = shr_i32(shl_32(pixels, 16 - 16 * tap), 16)
    else:
        pixels = and_bits(shr_u32(pixels, tap * bits), splat_32((1 << bits) - 1))
    return mul_f32(to_f32(pixels), weight)


cdef inline void add_group(
    vec* sums, const Block* b, ptrdiff_t k, bint first,
    ptrdiff_t taps, ptrdiff_t pixel, Element reads, int windows,
) noexcept nogil:
    cdef vec pixels[ROWS]
    cdef vec weight, term
    cdef int r, t
    gather(pixels, b, k * pixel, windows)
    for t in range(lane_taps(LOOP_REAL, reads)):
        if t == 0 or k + t < taps:
            weight = load(b.weights + (k + t) * VECTOR)
            for r in range(ROWS):
                term = weigh_tap(pixels[r], t, weight, reads)
                sums[r] = term if first and t == 0 else add_real(sums[r], term, reads)


cdef inline void sum_real(
    vec* sums, const Block* b, ptrdiff_t taps, ptrdiff_t pixel, Element reads, int windows
) noexcept nogil:
    cdef ptrdiff_t k = lane_taps(LOOP_REAL, reads)
    add_group(sums, b, 0, True, taps, pixel, reads, windows)
    while k < taps:
        add_group(sums, b, k, False, taps, pixel, reads, windows)
        k += lane_taps(LOOP_REAL, reads)


cdef struct Across:
    const Pass* step
    const Strip* strip
    ptrdiff_t channels
    const uint8_t** sources
    uint8_t** targets
    ptrdiff_t rows   # both lists are padded to a multiple of ROWS
    ptrdiff_t ahead  # bytes from these source rows to the ones that come next


cdef inline void across_loop(
    const Across* call, int loop, Element reads, int digits, int windows
) noexcept nogil:
    cdef Element writes = call.step.writes
    cdef int shift = call.step.shift
    cdef ptrdiff_t taps = call.step.taps, pixel = call.channels * size_of(reads)
    cdef ptrdiff_t entry = (windows + call.step.words) * VECTOR, ahead = call.ahead
    cdef ptrdiff_t size = (call.strip.x1 - call.strip.x0) * call.channels * size_of(writes)
    cdef ptrdiff_t stride = VECTOR // lane_size(loop, reads) * size_of(writes)
    cdef ptrdiff_t partial = size if size < stride else 0
    cdef ptrdiff_t last = max(size - stride, 0)
    cdef ptrdiff_t row = 0, x, at
    cdef uint8_t* targets[ROWS]
    cdef vec sums[ROWS]
    cdef Block b
    cdef int r
    while row < call.rows:
        for r in range(ROWS):
            b.rows[r] = call.sources[row + r]
            targets[r] = call.targets[row + r]
        b.offsets = call.strip.offsets
        b.indices = call.strip.vectors
        x = 0
        while x < size:
            b.weights = b.indices + windows * VECTOR
            if loop == LOOP_COPY:
                gather(sums, &b, 0, windows)
            elif loop == LOOP_PAIR:
                sum_pair(sums, &b, windows)
            elif loop == LOOP_DOT:
                sum_dot(sums, &b, taps, pixel, digits, windows)
            else:
                sum_real(sums, &b, taps, pixel, reads, windows)

            at = min(x, last)  # the last vector overlaps the one before it
            if loop == LOOP_DOT and writes == F32:
                for r in range(ROWS):
                    put(targets[r] + at, to_f32(sums[r]), VECTOR, partial)
            elif loop == LOOP_DOT and writes == U8:
                for r in range(ROWS):
                    sums[r] = shr_i32(add_32(sums[r], half_unit(shift)), shift)
                    put_integers(targets[r] + at, sums[r], U8, partial)
            elif loop == LOOP_REAL and reads != F64 and writes != F32:
                for r in range(ROWS):
                    put_integers(targets[r] + at, round_f32(sums[r]), writes, partial)
            else:
                for r in range(ROWS):
                    put(targets[r] + at, sums[r], VECTOR, partial)
            b.offsets += windows * PARTS
            b.indices += entry
            x += stride
        row += ROWS


cdef inline void across_by_windows(
    const Across* call, int loop, Element reads, int digits
) noexcept nogil:
    if call.strip.windows == 1:
        across_loop(call, loop, reads, digits, 1)
    elif call.strip.windows == 2:
        across_loop(call, loop, reads, digits, 2)
    elif call.strip.windows == 3:
        across_loop(call, loop, reads, digits, 3)
    else:
        across_loop(call, loop, reads, digits, call.strip.windows)


cdef void across(const Across* call) noexcept nogil:
    cdef const Pass* step = call.step
    if step.loop == LOOP_COPY:
        across_by_windows(call, LOOP_COPY, step.reads, 0)
    elif step.loop == LOOP_PAIR:
        across_by_windows(call, LOOP_PAIR, U8, 0)
    elif step.loop == LOOP_DOT:
        if step.digits == 1:
            across_by_windows(call, LOOP_DOT, U8, 1)
        elif step.digits < MAX_DIGITS:
            across_by_windows(call, LOOP_DOT, U8, 2)
        else:
            across_by_windows(call, LOOP_DOT, U8, MAX_DIGITS)
    elif step.reads == U8:
        across_by_windows(call, LOOP_REAL, U8, 0)
    elif step.reads == U16:
        across_by_windows(call, LOOP_REAL, U16, 0)
    elif step.reads == I16:
        across_by_windows(call, LOOP_REAL, I16, 0)
    elif step.reads == F32:
        across_by_windows(call, LOOP_REAL, F32, 0)
    else:
        across_by_windows(call, LOOP_REAL, F64, 0)
