cimport numpy as cnp


cdef cnp.ndarray as_array(image, str argument)
