"""Memory for a job's arrays that is reused, since fresh pages cost as much as the arithmetic."""

cimport numpy as cnp
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_New
from libc.stdint cimport uintptr_t
from libc.string cimport memcpy, memmove, memset, strcpy

cnp.import_array()


cdef extern from "numpy/arrayobject.h":
    ctypedef struct PyDataMemAllocator:
        void* ctx
        void* (*malloc)(void*, size_t) noexcept nogil
        void* (*calloc)(void*, size_t, size_t) noexcept nogil
        void* (*realloc)(void*, void*, size_t) noexcept nogil
        void (*free)(void*, void*, size_t) noexcept nogil

    ctypedef struct PyDataMem_Handler:
        char name[127]
        unsigned char version
        PyDataMemAllocator allocator

    void* PyDataMem_DefaultHandler
    object PyDataMem_SetHandler(object handler)


cdef enum:
    LEAST_BYTES = 1 << 16  # malloc reuses smaller blocks by itself
    # Kept in all: a dozen of the latest job's largest block, but within these.
    USUAL_BYTES = 1 << 27
    MOST_BYTES = 1 << 30
    SLOTS = 64
    EXTRA = 128  # room for a Block, and to reach a cache line


cdef struct Block:
    void* base
    size_t size


cdef PyDataMemAllocator system = (
    <PyDataMem_Handler*>PyCapsule_GetPointer(<object>PyDataMem_DefaultHandler, b"mem_handler")
).allocator
cdef Block* spare[SLOTS]  # oldest first; the GIL guards all these
cdef int count = 0, users = 0
cdef size_t spare_bytes = 0, room = USUAL_BYTES, largest = 0


cdef Block* take_spare(int slot) noexcept:
    global count, spare_bytes
    cdef Block* block = spare[slot]
    count -= 1
    spare_bytes -= block.size
    memmove(spare + slot, spare + slot + 1, (count - slot) * sizeof(Block*))
    return block


cdef void give_back(Block* block) noexcept:
    system.free(system.ctx, block.base, block.size + EXTRA)


cdef void* allocate(void* context, size_t size) noexcept with gil:
    cdef int slot
    for slot in range(count - 1 if size >= LEAST_BYTES else -1, -1, -1):
        if size <= spare[slot].size <= size + size // 4:
            return take_spare(slot) + 1
    cdef void* base = system.malloc(system.ctx, size + EXTRA)
    if base == NULL:
        return NULL
    cdef Block* block = <Block*>((<uintptr_t>base + EXTRA) & ~<uintptr_t>63) - 1
    block.base, block.size = base, size
    return block + 1


cdef void release(void* context, void* memory, size_t size) noexcept with gil:
    global count, spare_bytes, room, largest
    if memory == NULL:
        return
    cdef Block* block = <Block*>memory - 1
    if not (users and LEAST_BYTES <= block.size <= MOST_BYTES):
        give_back(block)
        return
    largest = max(largest, block.size)
    room = max(room, min(12 * largest, <size_t>MOST_BYTES))
    while count == SLOTS or spare_bytes + block.size > room:
        give_back(take_spare(0))
    spare[count] = block
    count += 1
    spare_bytes += block.size


cdef void* allocate_zeros(void* context, size_t items, size_t size) noexcept nogil:
    cdef void* memory = allocate(context, items * size)
    return memset(memory, 0, items * size) if memory else NULL


cdef void* reallocate(void* context, void* memory, size_t size) noexcept nogil:
    cdef void* moved = allocate(context, size)
    if moved and memory:
        memcpy(moved, memory, min(size, (<Block*>memory - 1).size))
        release(context, memory, 0)
    return moved


cdef PyDataMem_Handler handler
strcpy(handler.name, b"interpkit_recycler")
handler.version = 1
handler.allocator = PyDataMemAllocator(NULL, allocate, allocate_zeros, reallocate, release)
cdef object capsule = PyCapsule_New(&handler, b"mem_handler", NULL)


cdef class Recycler:
    """Inside `with`, this thread's arrays reuse memory. It is kept while any Recycler lives."""

    cdef object previous

    def __cinit__(self):
        global users
        users += 1

    def __dealloc__(self):
        global users
        users -= 1
        while count and not users:
            give_back(take_spare(0))

    def __enter__(self):
        global largest
        largest = 0
        self.previous = PyDataMem_SetHandler(capsule)

    def __exit__(self, *error):
        global room
        PyDataMem_SetHandler(self.previous)
        room = min(max(12 * largest, <size_t>USUAL_BYTES), <size_t>MOST_BYTES)
        while spare_bytes > room:
            give_back(take_spare(0))
