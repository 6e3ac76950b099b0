# Colour times alpha before the passes, and divided by it after. Alpha is the last channel.

ctypedef fused colour:
    uint8_t
    float
    double


cdef inline void scale_colours(
    colour* row, ptrdiff_t n, ptrdiff_t channels, bint divide
) noexcept nogil:
    cdef ptrdiff_t x, c
    cdef colour alpha
    cdef uint32_t product
    for x in range(n // channels):
        alpha = row[x * channels + channels - 1]
        for c in range(x * channels, x * channels + channels - 1):
            if colour is not uint8_t:
                # Alpha's scale cancels. Nothing is left of a colour with no alpha.
                if divide:
                    row[c] = row[c] / alpha if alpha > 0 else 0
                else:
                    row[c] = row[c] * alpha if alpha != 0 else 0
            elif divide:
                # float32 divides these small integers exactly enough to floor.
                product = <int32_t>(<float>(255 * row[c]) / <float>(alpha if alpha else 255))
                row[c] = min(product, 255U)
            else:
                product = row[c] * alpha + 128
                row[c] = (product + (product >> 8)) >> 8  # rounds row[c] * alpha / 255


cdef inline void scale_pixels(
    colour* row, ptrdiff_t n, ptrdiff_t channels, bint divide
) noexcept nogil:
    if channels == 4 and divide:
        scale_colours(row, n, 4, True)
    elif channels == 4:
        scale_colours(row, n, 4, False)
    else:
        scale_colours(row, n, channels, divide)


cdef void apply_alpha(
    uint8_t* row, Element element, ptrdiff_t n, ptrdiff_t channels, bint divide
) noexcept nogil:
    if element == U8:
        scale_pixels(row, n, channels, divide)
    elif element == F32:
        scale_pixels(<float*>row, n, channels, divide)
    else:
        scale_pixels(<double*>row, n, channels, divide)
