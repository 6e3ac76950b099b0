# Taps, laid out as the loops read them.

cdef enum:
    UNCLAIMED = 128  # an index that no window answers


cdef void* allocate(Stage* stage, size_t size) noexcept nogil:
    """Memory on a cache line, which lives until the stage is released."""
    cdef void** link = <void**>malloc(size + sizeof(void*) + 63)
    if link == NULL:
        return NULL
    link[0] = stage.allocations
    stage.allocations = link
    stage.table_size += size
    return <void*>((<uintptr_t>(link + 1) + 63) & ~<uintptr_t>63)


cdef void release(Stage* stage) noexcept nogil:
    cdef void** link
    while stage.allocations != NULL:
        link = <void**>stage.allocations
        stage.allocations = link[0]
        free(link)


cdef int digits_needed(const Table* table) noexcept nogil:
    cdef double largest = 0, limit = (1 << (DIGIT_BITS - 1)) - 1
    cdef double top_digit = limit
    cdef ptrdiff_t i
    cdef int digits = 1
    for i in range(table.new * table.width):
        largest = max(largest, table.weight[i], -table.weight[i])
    while largest > limit and digits < MAX_DIGITS:
        limit = limit * (1 << DIGIT_BITS) + top_digit
        digits += 1
    return digits


cdef inline void pack_digits(
    uint32_t* words, const double* weights, ptrdiff_t count, int digits
) noexcept nogil:
    cdef int32_t rest, digit, half = 1 << (DIGIT_BITS - 1), mask = (1 << DIGIT_BITS) - 1
    cdef ptrdiff_t k
    cdef int d
    for k in range(count):
        rest = <int32_t>weights[k]
        for d in range(digits):
            digit = ((rest + half) & mask) - half
            words[k // DOT_TAPS * digits + d] |= (
                <uint32_t>(digit & mask) << (k % DOT_TAPS * DIGIT_BITS)
            )
            rest = (rest - digit) >> DIGIT_BITS


cdef inline void pack_reals(
    real* words, const double* weights, ptrdiff_t count, const Pass* step
) noexcept nogil:
    # -0.0 marks padding, which must not let a NaN in; adding 0 keeps real zeros apart.
    cdef ptrdiff_t k
    for k in range(step.words):
        words[k] = <real>(weights[k] * step.scale) + <real>0 if k < count else -0.0


cdef bint pack_weights(Stage* stage, Pass* step, const Table* table) noexcept nogil:
    """Give each output the words that its loop multiplies by."""
    cdef bint across_pair = step.loop == LOOP_PAIR and step.reads == U8
    cdef ptrdiff_t i, k, count
    cdef const double* weights
    cdef uint8_t* words
    cdef int32_t weight
    step.taps, step.start, step.count = table.width, table.start, table.count
    step.words, step.word_size = table.width, 8 if step.reads == F64 else 4
    if step.loop == LOOP_COPY:
        step.words = 0
        return True
    if across_pair:
        step.words, step.word_size = 2, 2
    elif step.loop == LOOP_DOT:
        step.digits = digits_needed(table)
        step.words = (table.width + DOT_TAPS - 1) // DOT_TAPS * step.digits
    step.weights = <uint8_t*>allocate(stage, table.new * step.words * step.word_size)
    if step.weights == NULL:
        return False
    memset(step.weights, 0, table.new * step.words * step.word_size)

    for i in range(table.new):
        weights, count = table.weight + i * table.width, table.count[i]
        words = step.weights + i * step.words * step.word_size
        if across_pair:
            for k in range(count):
                weight = <int32_t>weights[k]
                words[k], words[2 + k] = weight & 15, -(weight >> 4)
        elif step.loop == LOOP_PAIR or step.loop == LOOP_INT32:
            for k in range(count):
                weight = <int32_t>weights[k]
                (<int32_t*>words)[k] = weight * 0x10001 if step.loop == LOOP_PAIR else weight
        elif step.loop == LOOP_DOT:
            pack_digits(<uint32_t*>words, weights, count, step.digits)
        elif step.reads == F64:
            pack_reals(<double*>words, weights, count, step)
        else:
            pack_reals(<float*>words, weights, count, step)
    return True


cdef inline int cover(
    ptrdiff_t* wanted, uint8_t* indices, ptrdiff_t* offsets, int windows
) noexcept nogil:
    """Cover one part's wanted bytes with the fewest windows, and say how many it took.

    The first `windows` are written; spare ones repeat the last offset and claim nothing.
    """
    cdef ptrdiff_t low, offset = 0, distance
    cdef uint8_t index[PART]
    cdef int i, w, used = 0
    while True:
        low = INTPTR_MAX
        for i in range(PART):
            low = min(low, wanted[i])
        if low == INTPTR_MAX:
            break
        offset = low
        for i in range(PART):
            distance = wanted[i] - offset
            index[i] = distance if distance < WINDOW else UNCLAIMED
            wanted[i] = INTPTR_MAX if distance < WINDOW else wanted[i]
        if used < windows:
            offsets[used * PARTS] = offset
            memcpy(indices + used * VECTOR, index, PART)
        used += 1
    for w in range(used, windows):
        offsets[w * PARTS] = offset
        memset(indices + w * VECTOR, UNCLAIMED, PART)
    return used


cdef inline int fill_blocks(
    const Stage* stage, Strip* strip, ptrdiff_t blocks, int lane
) noexcept nogil:
    """Write up to `blocks` entries, and return the most windows that one needs."""
    cdef const Pass* step = &stage.across
    cdef ptrdiff_t channels = stage.channels, words = step.words, lanes = VECTOR // lane
    cdef ptrdiff_t length = (strip.x1 - strip.x0) * channels
    cdef int size = size_of(step.reads), per_tap = lane // lane_taps(step.loop, step.reads)
    cdef int windows = strip.windows, needed = 0, i, j
    cdef ptrdiff_t within[8]
    cdef ptrdiff_t wanted[VECTOR]
    cdef ptrdiff_t pixels[VECTOR]
    cdef ptrdiff_t block, at, x, c, k, origin
    cdef const ptrdiff_t* start = step.start
    cdef const uint8_t* weights = step.weights
    cdef uint8_t* entry
    for j in range(lane):
        within[j] = j // per_tap * channels * size + j % per_tap if j % per_tap < size else -1
    for block in range(blocks):
        at = max(min(block * lanes, length - lanes), 0)
        x, c = strip.x0 + at // channels, at % channels
        for i in range(lanes):
            pixels[i] = x
            origin = ((start[x] - strip.source0) * channels + c) * size
            for j in range(lane):
                wanted[i * lane + j] = origin + within[j] if within[j] >= 0 else INTPTR_MAX
            if i + 1 < length:
                c += 1
                if c == channels:
                    x, c = x + 1, 0
        entry = strip.vectors + block * (windows + words) * VECTOR
        for j in range(PARTS):
            needed = max(needed, cover(
                wanted + j * PART, entry + j * PART,
                strip.offsets + block * windows * PARTS + j, windows,
            ))
        if needed > windows:
            break
        for k in range(words):
            for i in range(lanes):
                memcpy(
                    entry + (windows + k) * VECTOR + i * lane,
                    weights + (pixels[i] * words + k) * lane, lane,
                )
    return needed


cdef bint build_gather(Stage* stage, Strip* strip, int windows) noexcept nogil:
    """Make a strip's table, trying `windows` first."""
    cdef const Pass* step = &stage.across
    cdef int lane = lane_size(step.loop, step.reads), group = lane_taps(step.loop, step.reads)
    cdef ptrdiff_t length = (strip.x1 - strip.x0) * stage.channels
    cdef ptrdiff_t blocks = (length * lane + VECTOR - 1) // VECTOR, i, furthest = 0
    cdef size_t vectors, size
    cdef void** link
    while True:
        vectors = blocks * (windows + step.words) * VECTOR
        size = vectors + blocks * windows * PARTS * sizeof(ptrdiff_t)
        strip.windows = windows
        strip.vectors = <uint8_t*>allocate(stage, size)
        if strip.vectors == NULL:
            return False
        strip.offsets = <ptrdiff_t*>(strip.vectors + vectors)
        if lane == 1:
            windows = fill_blocks(stage, strip, blocks, 1)
        elif lane == 2:
            windows = fill_blocks(stage, strip, blocks, 2)
        elif lane == 4:
            windows = fill_blocks(stage, strip, blocks, 4)
        else:
            windows = fill_blocks(stage, strip, blocks, 8)
        if windows <= strip.windows:
            break
        link = <void**>stage.allocations  # too few windows: take the memory back
        stage.allocations = link[0]
        stage.table_size -= size
        free(link)
    for i in range(blocks * strip.windows * PARTS):
        furthest = max(furthest, strip.offsets[i])
    strip.reach = (
        furthest + WINDOW
        + (step.taps - 1) // group * group * stage.channels * size_of(step.reads)
    )
    return True


cdef bint schedule_rows(Stage* stage) noexcept nogil:
    """List the source rows in the order of use, skipping those that no tap reads."""
    cdef const Table* y = &stage.y
    cdef ptrdiff_t i, fed = 0, next_row = 0, floor = 0, start
    stage.first = <ptrdiff_t*>allocate(stage, 2 * y.new * sizeof(ptrdiff_t))
    if stage.first == NULL:
        return False
    stage.ready = stage.first + y.new
    for i in range(y.new):
        start = y.start[i]
        if i == 0 or start < floor or start > next_row:
            next_row = start  # nothing in the ring helps
        stage.first[i] = fed - (next_row - start)
        floor = start
        fed += max(start + y.count[i] - next_row, 0)
        next_row = max(next_row, start + y.count[i])
        stage.ready[i] = fed
    stage.feed = <ptrdiff_t*>allocate(stage, fed * sizeof(ptrdiff_t))
    if stage.feed == NULL:
        return False
    fed = 0
    for i in range(y.new):
        while fed < stage.ready[i]:
            stage.feed[fed] = min(max(y.start[i] + fed - stage.first[i], 0), y.old - 1)
            fed += 1
    return True
