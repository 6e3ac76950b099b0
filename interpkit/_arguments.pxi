# Single arguments, from what callers pass to what a Resize needs.

import operator
import sys


cdef Py_ssize_t whole(value, str argument, given) except? -1:
    if type(value) is not int:
        if isinstance(value, (bool, np.bool_)) or not hasattr(value, "__index__"):
            raise TypeError(f"{argument} takes whole numbers, not {given!r}")
        value = operator.index(value)
    try:
        return value
    except OverflowError:
        raise ValueError(f"{argument}={given!r} is too large") from None


cdef bint flag(value, str argument) except -1:
    if value is not True and value is not False and value not in (0, 1):
        raise TypeError(f"{argument} must be True or False, not {value!r}")
    return value


cdef tuple as_tuple(value):
    if type(value) is tuple:
        return value
    if isinstance(value, (list, tuple, range)) or getattr(value, "ndim", 0) == 1:
        return tuple(value)
    return (value,)


cdef int thread_count(threads) except -1:
    """0 stands for the default."""
    if threads is None:
        return 0
    cdef Py_ssize_t count = whole(threads, "threads", threads)
    if count < 1:
        raise ValueError(f"threads must be at least 1, or None, not {threads!r}")
    return min(count, 1 << 16)


cdef cnp.ndarray as_array(image, str argument):
    if type(image) is cnp.ndarray:
        return image
    for module, kind, advice in (
        ("torch", "Tensor", "use interpkit.torch_compat.interpolate, or pass tensor.numpy()"),
        ("PIL.Image", "Image", "pass np.asarray(image), after converting any palette"),
        ("numpy.ma", "MaskedArray", "its mask would be lost, so resize data and mask apart"),
    ):
        if isinstance(image, getattr(sys.modules.get(module), kind, ())):
            raise TypeError(f"{argument} is a {module}.{kind}: {advice}")
    if image is None or isinstance(image, (str, bytes)):
        raise TypeError(f"{argument} must be an array, not {image!r}")
    return np.asarray(image)


cdef int element_of(cnp.ndarray array, str argument) except -1:
    cdef int number = cnp.PyArray_TYPE(array)
    cdef Py_ssize_t size = cnp.PyArray_ITEMSIZE(array)
    if cnp.PyTypeNum_ISUNSIGNED(number):
        return U8 if size == 1 else U16 if size == 2 else U32 if size == 4 else U64
    if cnp.PyTypeNum_ISSIGNED(number):
        return I8 if size == 1 else I16 if size == 2 else I32 if size == 4 else I64
    if cnp.PyTypeNum_ISFLOAT(number) and size <= 8:
        return F16 if size == 2 else F32 if size == 4 else F64
    if number == cnp.NPY_BOOL:
        return BOOL
    raise TypeError(
        f"{argument} has dtype {array.dtype}; use an integer or float type of up to 64 bits"
    )


cdef extern from "numpy/arrayobject.h":
    object PyArray_Empty(int ndim, cnp.npy_intp* shape, void* stolen_dtype, int fortran)
    void Py_INCREF(void*)


cdef inline cnp.ndarray empty_like(cnp.ndarray like, int ndim, cnp.npy_intp* shape):
    Py_INCREF(<void*>cnp.PyArray_DESCR(like))
    return PyArray_Empty(ndim, shape, <void*>cnp.PyArray_DESCR(like), 0)


cdef inline bint has_shape(cnp.ndarray array, int ndim, const cnp.npy_intp* shape) noexcept:
    return array.ndim == ndim and cnp.PyArray_CompareLists(array.shape, <cnp.npy_intp*>shape, ndim)


cdef cnp.ndarray checked_out(out, cnp.ndarray like, int ndim, const cnp.npy_intp* shape):
    if not isinstance(out, cnp.ndarray):
        raise TypeError(f"out must be a NumPy array, not {type(out).__name__}")
    if not has_shape(out, ndim, shape):
        wanted = tuple([shape[d] for d in range(ndim)])
        raise ValueError(f"out has shape {out.shape}, but the result has {wanted}")
    if not cnp.PyArray_EquivArrTypes(out, like):
        raise TypeError(f"out has dtype {out.dtype}, but the result has {like.dtype}")
    if not cnp.PyArray_ISWRITEABLE(out):
        raise ValueError("out is read-only")
    return out
