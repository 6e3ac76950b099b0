# Per-value work of a spline: 128 pieces, each a polynomial of degree 2 or 3.
# interpkit/secure/protocols/spline.py has the algebra. Arrays hold one row for each power.

cdef enum:
    POWERS = 4  # the most coefficients of a piece


cdef inline unsigned hot_place(uint64_t mask, int shift) noexcept nogil:
    return -(mask >> shift) & 127


def one_hot(cnp.ndarray masks, int shift):
    """128 bits for each mask, with one set: a turn by the opened index takes it to the piece."""
    cdef ptrdiff_t count = cnp.PyArray_SIZE(masks), i
    cdef const uint64_t* r = words_of(masks, count)
    result = np.zeros(2 * count, np.uint64)
    cdef uint64_t* out = words_of(result, 0)
    cdef unsigned place
    with nogil:
        for i in range(count):
            place = hot_place(r[i], shift)
            out[2 * i + (place >> 6)] = <uint64_t>1 << (place & 63)
    return result


def hot_bits(cnp.ndarray result, cnp.ndarray shares, cnp.ndarray masks, int shift):
    """The bit that a share of `one_hot` has in the hot place."""
    cdef ptrdiff_t count = cnp.PyArray_SIZE(result), i
    cdef uint8_t* out = <uint8_t*>data_of(result, 1, count)
    cdef const uint64_t* share = words_of(shares, 2 * count)
    cdef const uint64_t* r = words_of(masks, count)
    cdef unsigned place
    with nogil:
        for i in range(count):
            place = hot_place(r[i], shift)
            out[i] = share[2 * i + (place >> 6)] >> (place & 63) & 1


def add_pieces(
    cnp.ndarray padded, cnp.ndarray opened, int shift, cnp.ndarray shares, cnp.ndarray sums,
    bint leads,
):
    """Add, or subtract, the coefficients of every piece whose bit is set in a turned share.

    sums[byte, bits] holds the coefficients of those of that byte's pieces, added up. They are
    so small that no sum leaves an int32.
    """
    cdef ptrdiff_t count = cnp.PyArray_SIZE(opened), i
    cdef const uint64_t* c = words_of(opened, count)
    cdef const uint64_t* share = words_of(shares, 2 * count)
    cdef const uint32_t* table = <uint32_t*>data_of(sums, 4, 16 * 256 * POWERS)
    cdef uint64_t* out = words_of(padded, 0)
    cdef int powers = min(cnp.PyArray_SIZE(padded) // count, <ptrdiff_t>POWERS), half, byte, j
    cdef int64_t sign = 1 if leads else -1
    cdef uint64_t low, high, bits
    cdef unsigned turn
    cdef uint32_t totals[POWERS]
    cdef const uint32_t* entry
    with nogil:
        for i in range(count):
            turn = c[i] >> shift & 127
            low, high = share[2 * i + (turn >> 6)], share[2 * i + 1 - (turn >> 6)]
            turn &= 63
            memset(totals, 0, sizeof(totals))
            for half in range(2):
                bits = low << turn | high >> 1 >> (63 - turn)
                for byte in range(8):
                    entry = table + POWERS * (256 * (8 * half + byte) + (bits >> 8 * byte & 255))
                    for j in range(POWERS):
                        totals[j] += entry[j]
                low, high = high, low
            for j in range(powers):
                out[j * count + i] += sign * <int32_t>totals[j]


cdef inline void powers_of(
    uint64_t* powers, uint64_t word, int shift, int detail, int degree
) noexcept nogil:
    """Of the fraction that the bits below `shift` make, with `detail` fraction bits each."""
    cdef int j
    powers[0], powers[1] = <uint64_t>1 << detail, word << (64 - shift) >> (64 - detail)
    for j in range(2, degree + 1):
        powers[j] = (powers[j - 1] * powers[1] + (powers[0] >> 1)) >> detail


cdef inline uint64_t derivative(
    const uint64_t* coefficients, ptrdiff_t stride, const uint64_t* powers, int order, int degree
) noexcept nogil:
    """Taylor's coefficient of that order, at the point whose powers are given."""
    cdef uint64_t total = 0, binomial = 1
    cdef int j
    for j in range(degree + 1 - order):
        total += binomial * powers[j] * coefficients[(order + j) * stride]
        binomial = binomial * (order + j + 1) // (j + 1)
    return total


cdef inline void deal_spline(
    uint64_t* out, uint64_t* parts, const uint8_t* negative, const uint64_t* r,
    const uint64_t* pads, ptrdiff_t count, int shift, int detail, int degree,
) noexcept nogil:
    cdef uint64_t powers[POWERS]
    cdef uint64_t flip
    cdef ptrdiff_t i
    cdef int j
    for i in range(count):
        powers_of(powers, r[i], shift, detail, degree)
        for j in range(degree + 1):
            flip = -<uint64_t>(negative[i] ^ j & 1)
            parts[j * count + i] = powers[j] = (powers[j] ^ flip) - flip
        out[i] = -derivative(pads + i, count, powers, 0, degree) << detail
        for j in range(1, degree + 1):
            parts[(degree + j) * count + i] = derivative(pads + i, count, powers, j, degree)


def spline_parts(
    cnp.ndarray result, cnp.ndarray negative, cnp.ndarray masks, cnp.ndarray pads, int shift,
    int detail, bint cubic,
):
    """What the dealer shares. Its own term goes to `result`."""
    cdef ptrdiff_t count = cnp.PyArray_SIZE(result)
    cdef uint64_t* out = words_of(result, count)
    cdef const uint8_t* signs = <uint8_t*>data_of(negative, 1, count)
    cdef const uint64_t* r = words_of(masks, count)
    cdef const uint64_t* q = words_of(pads, (3 + cubic) * count)
    parts = np.empty((5 + 2 * cubic) * count, np.uint64)
    cdef uint64_t* to = words_of(parts, 0)
    with nogil:
        if cubic:
            deal_spline(out, to, signs, r, q, count, shift, detail, 3)
        else:
            deal_spline(out, to, signs, r, q, count, shift, detail, 2)
    return parts


cdef inline void finish_spline(
    uint64_t* out, const uint64_t* c, const uint64_t* coefficients, const uint64_t* parts,
    ptrdiff_t count, int shift, int detail, int degree,
) noexcept nogil:
    cdef uint64_t powers[POWERS]
    cdef uint64_t total
    cdef ptrdiff_t i
    cdef int j
    for i in range(count):
        powers_of(powers, c[i], shift, detail, degree)
        total = 0
        for j in range(degree + 1):
            total += parts[j * count + i] * derivative(coefficients + i, count, powers, j, degree)
        for j in range(1, degree + 1):
            total -= parts[(degree + j) * count + i] * powers[j]
        out[i] = total


def spline(
    cnp.ndarray result, cnp.ndarray opened, cnp.ndarray coefficients, cnp.ndarray parts, int shift,
    int detail, bint cubic,
):
    """A party's term, from the opened coefficients and its shares of `spline_parts`."""
    cdef ptrdiff_t count = cnp.PyArray_SIZE(result)
    cdef uint64_t* out = words_of(result, count)
    cdef const uint64_t* c = words_of(opened, count)
    cdef const uint64_t* v = words_of(coefficients, (3 + cubic) * count)
    cdef const uint64_t* shares = words_of(parts, (5 + 2 * cubic) * count)
    with nogil:
        if cubic:
            finish_spline(out, c, v, shares, count, shift, detail, 3)
        else:
            finish_spline(out, c, v, shares, count, shift, detail, 2)
