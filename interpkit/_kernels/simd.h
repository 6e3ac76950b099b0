/* Vector primitives: the only code that knows an instruction set.
 *
 * One type, `vec`, holds VECTOR bytes; a function's suffix says how it reads them.
 * Zips and packs work inside each 16-byte half or quarter, as x86 does, and order_*
 * puts packed results back in sequence. simd.pxd says what each primitive computes.
 */
#pragma once
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(IK_AVX512)
#include <immintrin.h>
#if defined(IK_QUARTERS) /* a 16-byte window for each quarter, for taps that lie far apart */
enum { VECTOR = 64, WINDOW = 16, PARTS = 4, JOINED = 1, DOT_TAPS = 4, DIGIT_BITS = 8 };
#else
enum { VECTOR = 64, WINDOW = 64, PARTS = 1, JOINED = 2, DOT_TAPS = 4, DIGIT_BITS = 8 };
#endif
#define X86(name) _mm512_##name
#elif defined(IK_AVX2)
#include <immintrin.h>
enum { VECTOR = 32, WINDOW = 16, PARTS = 2, JOINED = 1, DOT_TAPS = 2, DIGIT_BITS = 16 };
#define X86(name) _mm256_##name
#elif defined(IK_NEON)
#include <arm_neon.h>
enum { VECTOR = 16, WINDOW = 32, PARTS = 1, JOINED = 1, DOT_TAPS = 2, DIGIT_BITS = 16 };
#else
enum { VECTOR = 16, WINDOW = 128, PARTS = 1, JOINED = 1, DOT_TAPS = 2, DIGIT_BITS = 16 };
#endif

enum { FREE_MASKS = VECTOR == 64, CAN_STREAM = VECTOR > 16, REGISTERS = VECTOR == 32 ? 16 : 32 };
enum { LANES = VECTOR / 4, PART = VECTOR / PARTS, MAX_DIGITS = (23 + DIGIT_BITS) / DIGIT_BITS };

#define FN static inline __attribute__((always_inline, unused))
#define VECTOR_OF(type) type __attribute__((vector_size(VECTOR)))
typedef VECTOR_OF(long long) vec;
typedef VECTOR_OF(uint8_t) vu8;
typedef VECTOR_OF(int8_t) vi8;
typedef VECTOR_OF(uint16_t) vu16;
typedef VECTOR_OF(int16_t) vi16;
typedef VECTOR_OF(uint32_t) vu32;
typedef VECTOR_OF(int32_t) vi32;
typedef VECTOR_OF(uint64_t) vu64;
typedef VECTOR_OF(float) vf32;
typedef VECTOR_OF(double) vf64;

/* ---- The same everywhere ---- */

FN vec zero(void) { return (vec){0}; }
FN vec load(const void *p) { vec v; memcpy(&v, p, VECTOR); return v; }
FN void store(void *p, vec v) { memcpy(p, &v, VECTOR); }
FN void barrier(void) { __asm__ volatile("" ::: "memory"); }
FN void prefetch(const void *p) { __builtin_prefetch(p); }
FN void prefetch_far(const void *p) { __builtin_prefetch(p, 0, 2); }
FN vec splat_16(int16_t x) { return (vec)((vi16){0} + x); }
FN vec splat_32(int32_t x) { return (vec)((vi32){0} + x); }
FN vec splat_64(int64_t x) { return (vec){0} + (long long)x; }
FN vec add_16(vec a, vec b) { return (vec)((vu16)a + (vu16)b); }
FN vec sub_16(vec a, vec b) { return (vec)((vu16)a - (vu16)b); }
FN vec shr_u16(vec a, int n) { return (vec)((vu16)a >> n); }
FN vec add_32(vec a, vec b) { return (vec)((vu32)a + (vu32)b); }
FN vec mul_32(vec a, vec b) { return (vec)((vu32)a * (vu32)b); }
FN vec shl_32(vec a, int n) { return (vec)((vu32)a << n); }
FN vec shr_u32(vec a, int n) { return (vec)((vu32)a >> n); }
FN vec shr_i32(vec a, int n) { return (vec)((vi32)a >> n); }
FN vec add_64(vec a, vec b) { return (vec)((vu64)a + (vu64)b); }
FN vec mul_64(vec a, vec b) { return (vec)((vu64)a * (vu64)b); }
FN vec shl_64(vec a, int n) { return (vec)((vu64)a << n); }
FN vec shr_u64(vec a, int n) { return (vec)((vu64)a >> n); }
FN vec and_bits(vec a, vec b) { return a & b; }
FN vec or_bits(vec a, vec b) { return a | b; }
FN vec xor_bits(vec a, vec b) { return a ^ b; }
FN vec add_f32(vec a, vec b) { return (vec)((vf32)a + (vf32)b); }
FN vec sub_f32(vec a, vec b) { return (vec)((vf32)a - (vf32)b); }
FN vec mul_f32(vec a, vec b) { return (vec)((vf32)a * (vf32)b); }
FN vec div_f32(vec a, vec b) { return (vec)((vf32)a / (vf32)b); }
FN vec add_f64(vec a, vec b) { return (vec)((vf64)a + (vf64)b); }
FN vec mul_f64(vec a, vec b) { return (vec)((vf64)a * (vf64)b); }
FN vec to_f32(vec a) { return (vec)__builtin_convertvector((vi32)a, vf32); }

#if defined(X86)
FN void stream(void *p, vec v) { X86(stream_ps)(p, (vf32)v); }
FN void end_streams(void) { _mm_sfence(); }
#else
FN void stream(void *p, vec v) { store(p, v); }
FN void end_streams(void) {}
FN vec keep(vec v) { return v; }
#endif

#if defined(IK_AVX512)
enum { HAS_F16 = 1 };
FN vec widen_f16(vec a) { return (vec)_mm512_cvtph_ps(_mm512_castsi512_si256(a)); }
FN vec narrow_f16(vec a) { return _mm512_castsi256_si512(_mm512_cvtps_ph((vf32)a, 0)); }
#elif defined(IK_NEON)
enum { HAS_F16 = 1 };
FN vec widen_f16(vec a) { return (vec)vcvt_f32_f16(vget_low_f16((float16x8_t)a)); }
FN vec narrow_f16(vec a) { return (vec)vcombine_f16(vcvt_f16_f32((float32x4_t)a), vcvt_f16_f32((float32x4_t)a)); }
#else
enum { HAS_F16 = 0 };
FN vec widen_f16(vec a) { __builtin_trap(); }
FN vec narrow_f16(vec a) { __builtin_trap(); }
#endif

#if !defined(IK_AVX512)
FN vec live_32(vec x, vec w) { return x & (vec)((vi32)w != INT32_MIN); }
FN vec live_64(vec x, vec w) { return x & (vec)(w != INT64_MIN); }
FN vec fma_f32(vec a, vec b, vec c);
FN vec mul_live_f32(vec x, vec w) { return live_32(mul_f32(x, w), w); }
FN vec mul_live_f64(vec x, vec w) { return live_64(mul_f64(x, w), w); }
FN vec fma_live_f32(vec x, vec w, vec sum) { return fma_f32(live_32(x, w), w, sum); }

/* Pieces of fixed size, because a call to memcpy would spill every vector register. */
FN void copy_short(uint8_t *to, const uint8_t *from, ptrdiff_t n) {
    if (n < 1) __builtin_unreachable();
    if (n >= 16) { memcpy(to, from, 16); memcpy(to + n - 16, from + n - 16, 16); }
    else if (n >= 8) { memcpy(to, from, 8); memcpy(to + n - 8, from + n - 8, 8); }
    else if (n >= 4) { memcpy(to, from, 4); memcpy(to + n - 4, from + n - 4, 4); }
    else { to[0] = from[0]; to[n / 2] = from[n / 2]; to[n - 1] = from[n - 1]; }
}
FN vec load_part(const void *p, ptrdiff_t n) {
#if defined(IK_AVX2)
    if (n % 4 == 0)
        return _mm256_maskload_epi32(p, (vec)((vi32){0, 4, 8, 12, 16, 20, 24, 28} < (int)n));
#endif
    vec v = {0};
    copy_short((uint8_t *)&v, p, n);
    return v;
}
FN void store_part(void *p, vec v, ptrdiff_t n) {
#if defined(IK_AVX2)
    if (__builtin_constant_p(n) && n == 24) {
        _mm_storeu_si128(p, _mm256_castsi256_si128(v));
        _mm_storel_epi64((__m128i *)p + 1, _mm256_extracti128_si256(v, 1));
        return;
    }
#endif
    if (__builtin_constant_p(n)) memcpy(p, &v, n);
    else copy_short(p, (uint8_t *)&v, n);
}
#endif

#if defined(IK_AVX2)
enum { SPLIT_64 = 1 };
FN vec mul_low_halves(vec a, vec b) { return _mm256_mul_epu32(a, b); }
#elif defined(IK_NEON)
enum { SPLIT_64 = 1 };
FN vec mul_low_halves(vec a, vec b) { return (vec)vmull_u32(vmovn_u64((uint64x2_t)a), vmovn_u64((uint64x2_t)b)); }
#else
enum { SPLIT_64 = 0 };
FN vec mul_low_halves(vec a, vec b) { return mul_64(a & 0xFFFFFFFF, b & 0xFFFFFFFF); }
#endif

/* ---- x86 ---- */

#if defined(X86)
/* Keeps a window in its register, where the compiler would load it again for each pick. */
FN vec keep(vec v) { __asm__("" : "+v"(v)); return v; }
FN vec mul_high_i16(vec a, vec b) { return X86(mulhi_epi16)(a, b); }
FN vec dot_u8_i8(vec a, vec b) { return X86(maddubs_epi16)(a, b); }
FN vec round_2_i16(vec a) { return X86(mulhrs_epi16)(a, splat_16(1 << 13)); }
FN vec fma_f32(vec a, vec b, vec c) { return (vec)X86(fmadd_ps)((vf32)a, (vf32)b, (vf32)c); }
FN vec round_f32(vec a) { return X86(cvtps_epi32)((vf32)a); }
FN vec zip_low_8(vec a, vec b) { return X86(unpacklo_epi8)(a, b); }
FN vec zip_high_8(vec a, vec b) { return X86(unpackhi_epi8)(a, b); }
FN vec zip_low_16(vec a, vec b) { return X86(unpacklo_epi16)(a, b); }
FN vec zip_high_16(vec a, vec b) { return X86(unpackhi_epi16)(a, b); }
FN vec pack_u8(vec a, vec b) { return X86(packus_epi16)(a, b); }
FN vec pack_i16(vec a, vec b) { return X86(packs_epi32)(a, b); }
FN vec pack_u16(vec a, vec b) { return X86(packus_epi32)(a, b); }
#endif

#if defined(IK_AVX512)
FN vec load_part(const void *p, ptrdiff_t n) { return _mm512_maskz_loadu_epi8(_bzhi_u64(-1, n), p); }
FN void store_part(void *p, vec v, ptrdiff_t n) {
    if (__builtin_constant_p(n) && n % 3) memcpy(p, &v, n);
    else _mm512_mask_storeu_epi8(p, _bzhi_u64(-1, n), v);
}
#if defined(IK_QUARTERS)
FN vec pick(const uint8_t *row, const ptrdiff_t *at, vec index, int windows) {
    vec v = _mm512_castsi256_si512(_mm256_loadu2_m128i((const void *)(row + at[1]), (const void *)(row + at[0])));
    v = _mm512_inserti32x4(v, _mm_loadu_si128((const void *)(row + at[2])), 2);
    return _mm512_shuffle_epi8(keep(_mm512_inserti32x4(v, _mm_loadu_si128((const void *)(row + at[3])), 3)), index);
}
FN vec pick_more(vec v, const uint8_t *row, const ptrdiff_t *at, vec index) { return v | pick(row, at, index, 1); }
#else
FN vec pick(const uint8_t *row, const ptrdiff_t *at, vec index, int windows) {
    if (windows == 2) return _mm512_permutex2var_epi8(keep(load(row + at[0])), index, keep(load(row + at[1])));
    return _mm512_permutexvar_epi8(index, keep(load(row + at[0])));
}
FN vec pick_more(vec v, const uint8_t *row, const ptrdiff_t *at, vec index) {
    __mmask64 mine = _mm512_testn_epi8_mask(index, _mm512_set1_epi8(-128));
    return _mm512_mask_permutexvar_epi8(v, mine, index, keep(load(row + at[0])));
}
#endif
/* With the intrinsic, GCC copies each running sum to another register and back. */
FN vec dot(vec sum, vec pixels, vec digits) {
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(pixels), "v"(digits));
    return sum;
}
FN __mmask16 live(vec w) { return _mm512_cmpneq_epi32_mask(w, splat_32(INT32_MIN)); }
FN vec mul_live_f32(vec x, vec w) { return (vec)_mm512_maskz_mul_ps(live(w), (vf32)x, (vf32)w); }
FN vec fma_live_f32(vec x, vec w, vec sum) { return (vec)_mm512_mask3_fmadd_ps((vf32)x, (vf32)w, (vf32)sum, live(w)); }
FN vec mul_live_f64(vec x, vec w) {
    return (vec)_mm512_maskz_mul_pd(_mm512_cmpneq_epi64_mask(w, splat_64(INT64_MIN)), (vf64)x, (vf64)w);
}
FN vec widen_u8(vec a) { return _mm512_cvtepu8_epi32(_mm512_castsi512_si128(a)); }
FN vec widen_u16(vec a) { return _mm512_cvtepu16_epi32(_mm512_castsi512_si256(a)); }
FN vec widen_i16(vec a) { return _mm512_cvtepi16_epi32(_mm512_castsi512_si256(a)); }
FN vec widen_f32(vec a) { return (vec)_mm512_cvtps_pd(_mm512_castps512_ps256((vf32)a)); }
FN vec load_half(const void *p) { return _mm512_castsi256_si512(_mm256_loadu_si256(p)); }
FN vec load_quarter(const void *p) { return _mm512_castsi128_si512(_mm_loadu_si128(p)); }
FN void store_halves(void *low, void *high, vec v) {
    _mm256_storeu_si256(low, _mm512_castsi512_si256(v));
    _mm256_storeu_si256(high, _mm512_extracti64x4_epi64(v, 1));
}
FN vec order_2(vec a) { return _mm512_permutexvar_epi64((vec){0, 2, 4, 6, 1, 3, 5, 7}, a); }
FN vec order_3(vec a) { return _mm512_permutexvar_epi32((vec)(vi32){0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14}, a); }
FN vec order_4(vec a) {
    return _mm512_permutexvar_epi32((vec)(vi32){0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15}, a);
}

#elif defined(IK_AVX2)
FN vec pick(const uint8_t *row, const ptrdiff_t *at, vec index, int windows) {
    return _mm256_shuffle_epi8(keep(_mm256_loadu2_m128i((const void *)(row + at[1]), (const void *)(row + at[0]))), index);
}
FN vec pick_more(vec v, const uint8_t *row, const ptrdiff_t *at, vec index) { return v | pick(row, at, index, 1); }
FN vec dot(vec sum, vec pixels, vec digits) { return add_32(sum, _mm256_madd_epi16(pixels, digits)); }
FN vec widen_u8(vec a) { return _mm256_cvtepu8_epi32(_mm256_castsi256_si128(a)); }
FN vec widen_u16(vec a) { return _mm256_cvtepu16_epi32(_mm256_castsi256_si128(a)); }
FN vec widen_i16(vec a) { return _mm256_cvtepi16_epi32(_mm256_castsi256_si128(a)); }
FN vec widen_f32(vec a) { return (vec)_mm256_cvtps_pd(_mm256_castps256_ps128((vf32)a)); }
FN vec load_half(const void *p) { return _mm256_castsi128_si256(_mm_loadu_si128(p)); }
FN vec load_quarter(const void *p) { return _mm256_castsi128_si256(_mm_loadl_epi64(p)); }
FN void store_halves(void *low, void *high, vec v) { _mm256_storeu2_m128i(high, low, v); }
FN vec order_2(vec a) { return _mm256_permute4x64_epi64(a, 0xD8); }
FN vec order_3(vec a) { return _mm256_permutevar8x32_epi32(a, (vec)(vi32){0, 1, 2, 4, 5, 6}); }
FN vec order_4(vec a) { return _mm256_permutevar8x32_epi32(a, (vec)(vi32){0, 4, 1, 5, 2, 6, 3, 7}); }

/* ---- 16-byte vectors ---- */

#else
FN vec widen_f32(vec a) { return (vec)(vf64){((vf32)a)[0], ((vf32)a)[1]}; }
FN vec load_half(const void *p) { int64_t x; memcpy(&x, p, 8); return (vec){x, 0}; }
FN vec load_quarter(const void *p) { int32_t x; memcpy(&x, p, 4); return (vec)(vi32){x, 0, 0, 0}; }
FN void store_halves(void *low, void *high, vec v) { memcpy(low, &v, 8); memcpy(high, (char *)&v + 8, 8); }
FN vec order_2(vec a) { return a; }
FN vec order_3(vec a) { return a; }
FN vec order_4(vec a) { return a; }

#if defined(IK_NEON)
FN vec pick(const uint8_t *row, const ptrdiff_t *at, vec index, int windows) {
    return (vec)vqtbl2q_u8(vld1q_u8_x2(row + at[0]), (uint8x16_t)index);
}
FN vec pick_more(vec v, const uint8_t *row, const ptrdiff_t *at, vec index) { return v | pick(row, at, index, 1); }
FN vec dot(vec sum, vec pixels, vec digits) {
    int16x8_t a = (int16x8_t)pixels, b = (int16x8_t)digits;
    return add_32(sum, (vec)vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b)));
}
FN vec mul_high_i16(vec a, vec b) { return (vec)vshrq_n_s16(vqdmulhq_s16((int16x8_t)a, (int16x8_t)b), 1); }
FN vec round_2_i16(vec a) { return (vec)vrshrq_n_s16((int16x8_t)a, 2); }
FN vec fma_f32(vec a, vec b, vec c) { return (vec)vfmaq_f32((float32x4_t)c, (float32x4_t)a, (float32x4_t)b); }
FN vec round_f32(vec a) { return (vec)vcvtnq_s32_f32((float32x4_t)a); }
FN vec zip_low_8(vec a, vec b) { return (vec)vzip1q_u8((uint8x16_t)a, (uint8x16_t)b); }
FN vec zip_high_8(vec a, vec b) { return (vec)vzip2q_u8((uint8x16_t)a, (uint8x16_t)b); }
FN vec zip_low_16(vec a, vec b) { return (vec)vzip1q_u16((uint16x8_t)a, (uint16x8_t)b); }
FN vec zip_high_16(vec a, vec b) { return (vec)vzip2q_u16((uint16x8_t)a, (uint16x8_t)b); }
FN vec pack_u8(vec a, vec b) { return (vec)vqmovun_high_s16(vqmovun_s16((int16x8_t)a), (int16x8_t)b); }
FN vec pack_i16(vec a, vec b) { return (vec)vqmovn_high_s32(vqmovn_s32((int32x4_t)a), (int32x4_t)b); }
FN vec pack_u16(vec a, vec b) { return (vec)vqmovun_high_s32(vqmovun_s32((int32x4_t)a), (int32x4_t)b); }
FN vec widen_u8(vec a) { return (vec)vmovl_u16(vget_low_u16(vmovl_u8(vget_low_u8((uint8x16_t)a)))); }
FN vec widen_u16(vec a) { return (vec)vmovl_u16(vget_low_u16((uint16x8_t)a)); }
FN vec widen_i16(vec a) { return (vec)vmovl_s16(vget_low_s16((int16x8_t)a)); }

#else
#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "interpkit needs a little-endian processor"
#endif
#define EACH(type, value) type r; for (int i = 0; i < (int)(VECTOR / sizeof r[0]); i++) r[i] = (value); return (vec)r
FN int32_t clamp(int32_t x, int32_t low, int32_t high) { return x < low ? low : x > high ? high : x; }
FN vec pick(const uint8_t *row, const ptrdiff_t *at, vec index, int windows) {
    uint8_t from[VECTOR], to[VECTOR];
    store(from, index);
    for (int i = 0; i < VECTOR; i++) to[i] = row[at[0] + (from[i] & 127)];
    return load(to) & (vec)((vi8)index >= 0);
}
FN vec pick_more(vec v, const uint8_t *row, const ptrdiff_t *at, vec index) { return v | pick(row, at, index, 1); }
FN vec dot(vec sum, vec a, vec b) {
    vec even = mul_32(a & splat_32(0xFFFF), shr_i32(shl_32(b, 16), 16));
    return add_32(sum, add_32(even, mul_32(shr_u32(a, 16), shr_i32(b, 16))));
}
FN vec mul_high_i16(vec a, vec b) { EACH(vi16, ((vi16)a)[i] * ((vi16)b)[i] >> 16); }
FN vec round_2_i16(vec a) { return shr_u16(add_16(a, splat_16(2)), 2); }
#if defined(__FP_FAST_FMAF)
FN vec fma_f32(vec a, vec b, vec c) { EACH(vf32, __builtin_fmaf(((vf32)a)[i], ((vf32)b)[i], ((vf32)c)[i])); }
#else
/* The product is exact in float64. Rounding the sum to odd keeps it from rounding twice. */
FN vf64 fma_odd(vf64 a, vf64 b, vf64 c) {
    vf64 product = a * b, sum = product + c, part = sum - product;
    vf64 error = (product - (sum - part)) + (c - part);
    vec above = (vec)(error > 0), below = (vec)(error < 0), negative = (vec)(sum < 0);
    return (vf64)(((vec)sum + ((above & negative) | (below & ~negative))) | ((above | below) & 1));
}
#define PAIR(v, i) ((vf64){((vf32)v)[i], ((vf32)v)[i + 1]})
static __attribute__((noinline)) vec fma_soft(vec a, vec b, vec c) {
    vf64 low = fma_odd(PAIR(a, 0), PAIR(b, 0), PAIR(c, 0)), high = fma_odd(PAIR(a, 2), PAIR(b, 2), PAIR(c, 2));
    return (vec)(vf32){low[0], low[1], high[0], high[1]};
}
FN vec fma_f32(vec a, vec b, vec c) { return fma_soft(a, b, c); }
#endif
/* Adding 1.5 * 2^23 leaves the nearest integer in the low bits, for |a| < 2^22. */
FN vec round_f32(vec a) { return (vec)((vu32)((vf32)a + 12582912.f) - 0x4B400000u); }
FN vec zip_low_8(vec a, vec b) { EACH(vu8, ((vu8)(i % 2 ? b : a))[i / 2]); }
FN vec zip_high_8(vec a, vec b) { EACH(vu8, ((vu8)(i % 2 ? b : a))[i / 2 + 8]); }
FN vec zip_low_16(vec a, vec b) { EACH(vu16, ((vu16)(i % 2 ? b : a))[i / 2]); }
FN vec zip_high_16(vec a, vec b) { EACH(vu16, ((vu16)(i % 2 ? b : a))[i / 2 + 4]); }
FN vec pack_u8(vec a, vec b) { EACH(vu8, clamp(((vi16)(i < 8 ? a : b))[i % 8], 0, 255)); }
FN vec pack_i16(vec a, vec b) { EACH(vi16, clamp(((vi32)(i < 4 ? a : b))[i % 4], -32768, 32767)); }
FN vec pack_u16(vec a, vec b) { EACH(vu16, clamp(((vi32)(i < 4 ? a : b))[i % 4], 0, 65535)); }
FN vec widen_u8(vec a) { EACH(vi32, ((vu8)a)[i]); }
FN vec widen_u16(vec a) { EACH(vi32, ((vu16)a)[i]); }
FN vec widen_i16(vec a) { EACH(vi32, ((vi16)a)[i]); }
#endif

FN vec dot_u8_i8(vec a, vec b) {
    vu16 low = (vu16)((vi16)((vu16)b << 8) >> 8), high = (vu16)((vi16)b >> 8);
    return (vec)(((vu16)a & 255) * low + ((vu16)a >> 8) * high);
}
#endif
