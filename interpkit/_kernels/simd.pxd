from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t


cdef extern from "simd.h" nogil:
    ctypedef struct vec:
        pass

    enum:
        VECTOR      # bytes in a vector
        LANES       # 32-bit lanes in a vector
        WINDOW      # bytes that `pick` can reach from one offset
        PARTS       # equal parts of a vector that each take their own offset
        PART        # bytes in each
        JOINED      # windows that can share the first index, which then counts through both
        DOT_TAPS    # pixels in each 32-bit lane of `dot`
        DIGIT_BITS  # bits in each pixel and signed weight of `dot`
        FREE_MASKS  # the *_live_* primitives cost no more than the plain ones
        CAN_STREAM  # `stream` is more than a store
        REGISTERS
        HAS_F16     # `widen_f16` and `narrow_f16` exist
        MAX_DIGITS  # digits in a signed weight of 24 bits
        SPLIT_64    # `mul_64` is made of 32-bit products, which a long sum can keep apart

    void barrier()  # the compiler moves no load across it
    vec zero()
    vec keep(vec v)  # has the compiler compute it here, into a register
    vec load(const void* p)
    vec load_half(const void* p)
    vec load_quarter(const void* p)
    vec load_part(const void* p, ptrdiff_t size)
    void store(void* p, vec v)
    void store_part(void* p, vec v, ptrdiff_t size)
    void store_halves(void* low, void* high, vec v)
    void stream(void* p, vec v)  # an aligned store that passes the caches by
    void end_streams()           # before another thread may read them
    void prefetch(const void* p)
    void prefetch_far(const void* p)  # to L2
    vec splat_32(int32_t x)
    vec splat_64(int64_t x)

    # Byte i is row[at[part of i] + index[i]]. An index of 128 leaves the byte to a later
    # `pick_more`; where DOT_TAPS is 2, a byte that no window claims is zero.
    vec pick(const uint8_t* row, const ptrdiff_t* at, vec index, int windows)
    vec pick_more(vec v, const uint8_t* row, const ptrdiff_t* at, vec index)

    vec and_bits(vec a, vec b)
    vec or_bits(vec a, vec b)
    vec xor_bits(vec a, vec b)
    vec add_16(vec a, vec b)
    vec sub_16(vec a, vec b)
    vec shr_u16(vec a, int bits)
    vec mul_high_i16(vec a, vec b)  # a * b >> 16
    vec round_2_i16(vec a)          # (a + 2) >> 2
    vec dot_u8_i8(vec a, vec b)     # two products per 16-bit lane, whose sum must fit
    vec add_32(vec a, vec b)
    vec mul_32(vec a, vec b)
    vec shl_32(vec a, int bits)
    vec shr_u32(vec a, int bits)
    vec shr_i32(vec a, int bits)
    vec add_64(vec a, vec b)
    vec mul_64(vec a, vec b)          # modulo 2^64
    vec mul_low_halves(vec a, vec b)  # of each 64-bit lane, unsigned
    vec shl_64(vec a, int bits)
    vec shr_u64(vec a, int bits)
    vec dot(vec total, vec pixels, vec digits)

    vec add_f32(vec a, vec b)
    vec sub_f32(vec a, vec b)
    vec mul_f32(vec a, vec b)
    vec div_f32(vec a, vec b)
    vec fma_f32(vec a, vec b, vec total)  # rounds once
    vec add_f64(vec a, vec b)
    vec mul_f64(vec a, vec b)
    # The product counts as zero where the weight is -0.0, even if x is NaN.
    vec fma_live_f32(vec x, vec weight, vec total)
    vec mul_live_f32(vec x, vec weight)
    vec mul_live_f64(vec x, vec weight)
    vec to_f32(vec a)
    vec widen_f32(vec a)  # the low lanes, as float64
    vec widen_f16(vec a)  # the low lanes, as float32
    vec narrow_f16(vec a)
    vec round_f32(vec a)  # to int32, half to even

    # The low lanes, as int32.
    vec widen_u8(vec a)
    vec widen_u16(vec a)
    vec widen_i16(vec a)
    vec zip_low_8(vec a, vec b)
    vec zip_high_8(vec a, vec b)
    vec zip_low_16(vec a, vec b)
    vec zip_high_16(vec a, vec b)
    # Saturating, from signed lanes of twice the width.
    vec pack_u8(vec a, vec b)
    vec pack_i16(vec a, vec b)
    vec pack_u16(vec a, vec b)
    vec order_2(vec a)  # after packing two vectors
    vec order_3(vec a)  # drops every fourth 32-bit lane
    vec order_4(vec a)  # after packing four

    uint64_t swap_64 "__builtin_bswap64"(uint64_t x)
    uint32_t swap_32 "__builtin_bswap32"(uint32_t x)
    uint16_t swap_16 "__builtin_bswap16"(uint16_t x)
