include "ring.pxi"
