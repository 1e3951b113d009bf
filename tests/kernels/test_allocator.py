"""The memory pool of the CPU allocator."""

from wilsonzoo.kernels.compiler.allocator import allocate_tensor, use_memory_pool


def test_pool_reuses_only_unreferenced_memory():
    with use_memory_pool():
        first = allocate_tensor(2**16)
        address = first.data_ptr()
        view = first[5:]
        array = first.numpy()
        del first
        second = allocate_tensor(2**16)
        del view
        third = allocate_tensor(2**16)
        del array
        assert len({address, second.data_ptr(), third.data_ptr()}) == 3
        assert allocate_tensor(2**8, 2**8).data_ptr() == address


def test_pool_reuses_memory_for_other_sizes_and_grows():
    sizes = [2**16 + 1, 2**17, 2**20, 2**18, 2**18, 2**15]
    with use_memory_pool(arena_bytes=2**21):
        address = allocate_tensor(2**18).data_ptr()
        tensors = [allocate_tensor(size).fill_(index) for index, size in enumerate(sizes)]
        assert tensors[0].data_ptr() == address
        assert all(tensor.data_ptr() % 64 == 0 for tensor in tensors)
    assert [tensor.unique().tolist() for tensor in tensors] == [[index] for index in range(len(sizes))]
