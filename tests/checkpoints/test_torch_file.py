"""Our reader and writer of pytorch_model.bin, held to real PyTorch in both directions."""

import collections
import io
import os
import pickle
import zipfile

import ml_dtypes
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from wwm_tf.checkpoints import torch_file
from wwm_tf.errors import UserError

DTYPES = [torch.float64, torch.float32, torch.float16, torch.bfloat16, torch.int64, torch.uint8, torch.bool]
FORMS = pytest.mark.parametrize("is_zip", [True, False], ids=["zip", "old_form"])


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return str(tmp_path_factory.mktemp("torch") / "pytorch_model.bin")


def saved(content, is_zip=True, **options):
    torch.save(content, stream := io.BytesIO(), _use_new_zipfile_serialization=is_zip, **options)
    return stream.getvalue()


def read(path, content):
    with open(path, "wb") as stream:
        stream.write(content)
    return torch_file.read(path)


def assert_same(arrays, tensors):
    assert list(arrays) == list(tensors)
    for name, tensor in tensors.items():
        assert (arrays[name].dtype.name, arrays[name].shape) == (str(tensor.dtype)[6:], tuple(tensor.shape))
        np.testing.assert_array_equal(arrays[name].astype(np.float64), tensor.detach().double().numpy())


@st.composite
def state_dicts(draw):
    """Tensors of any type, with views that are sliced, transposed, expanded, empty or the same tensor again."""
    generator, state = torch.Generator().manual_seed(draw(st.integers(0, 99))), collections.OrderedDict()
    for index in range(draw(st.integers(1, 3))):
        shape = draw(st.lists(st.integers(1, 5), max_size=3))
        state[f"层.{index}"] = base = (torch.rand(shape, generator=generator) * 99).to(draw(st.sampled_from(DTYPES)))
        slices = tuple(slice(draw(st.integers(0, size)), None, draw(st.integers(1, 2))) for size in shape)
        view = base[slices].permute(draw(st.permutations(range(len(shape)))))
        state[f"view.{index}"] = draw(st.sampled_from([base, view, view.expand(3, *view.shape)]))
    return state


@FORMS
@given(state=state_dicts())
def test_what_torch_saves_is_read(path, is_zip, state):
    assert_same(read(path, saved(state, is_zip)), state)


@FORMS
@pytest.mark.parametrize("protocol", [2, 4])
def test_a_modules_parameters_and_their_sharing_are_read(path, is_zip, protocol):
    model = torch.nn.Sequential(torch.nn.Embedding(5, 3), torch.nn.Linear(3, 5)).half()
    model[1].weight = model[0].weight
    state = model.state_dict(keep_vars=True)
    assert_same(arrays := read(path, saved(state, is_zip, pickle_protocol=protocol)), state)
    assert np.shares_memory(arrays["0.weight"], arrays["1.weight"])


def test_a_file_from_python_2_and_a_gpu_is_read(path):
    """Python 2 wrote byte strings, where Python 3 writes text."""
    content = saved(state := {"w": torch.arange(6.0).view(2, 3)}, is_zip=False)
    for text, old in ((b"cpu", b"cuda:0"), (b"w", b"w"), (b"storage", b"storage")):
        as_text = pickle.BINUNICODE + len(text).to_bytes(4, "little") + text
        assert as_text in content
        content = content.replace(as_text, pickle.SHORT_BINSTRING + bytes([len(old)]) + old)
    assert_same(read(path, content), state)


@given(state=state_dicts(), mmap=st.booleans())
def test_torch_loads_what_is_written(path, state, mmap):
    arrays = read(path, saved(state))
    torch_file.write(written := f"{path}.written", arrays)
    assert_same(arrays, torch.load(written, weights_only=True, mmap=mmap))
    assert_same(torch_file.read(written), state)
    os.remove(written)


def test_tied_weights_are_written_once_aligned_and_the_same_each_time(tmp_path):
    table = np.arange(3000, dtype=np.float32).reshape(100, 30)
    arrays = {"embeddings": table, "odd": np.ones(3, ml_dtypes.bfloat16), "turned": table.T, "decoder": table}
    for name in ("first", "second"):
        torch_file.write(str(tmp_path / name), arrays)
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()
    assert_same(arrays, loaded := torch.load(tmp_path / "first", weights_only=True, mmap=True))
    assert loaded["embeddings"].data_ptr() == loaded["decoder"].data_ptr()
    assert all(tensor.data_ptr() % 64 == 0 for tensor in loaded.values())


SMALL = {"a": torch.arange(6.0).view(2, 3).T, "b": torch.arange(4).half()[1:]}


@FORMS
def test_a_file_that_is_cut_anywhere_is_refused(path, is_zip):
    content = saved(SMALL, is_zip)
    for size in range(0, len(content), 3):
        with pytest.raises(UserError, match="cut short"):
            read(path, content[:size])


@FORMS
@settings(max_examples=300)
@given(changes=st.lists(st.tuples(st.integers(0, 2**20), st.integers(1, 255)), min_size=1, max_size=3))
def test_a_damaged_file_is_refused_or_read_as_torch_reads_it(path, is_zip, changes):
    content = bytearray(saved(SMALL, is_zip))
    for place, bits in changes:
        content[place % len(content)] ^= bits
    try:
        arrays = read(path, content)
    except UserError as error:
        assert str(error).startswith(path) and "\n" not in str(error)
        return
    if is_zip:  # It has checksums, so only bytes that do not matter can have changed.
        assert_same(arrays, SMALL)
        return
    try:
        tensors = torch.load(path, weights_only=True, map_location="cpu")
    except Exception:  # PyTorch also minds parts that we do not use, such as the hooks.
        assert len(arrays) <= len(SMALL)
    else:
        assert_same(arrays, tensors)


@FORMS
def test_no_code_runs(path, is_zip, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(UserError, match=r"holds 'posix\.mkdir', which is not a plain tensor"):
        read(path, saved({"w": MakesAFolder()}, is_zip))
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (torch.nn.Linear(2, 2), "torch.nn.modules.linear.Linear"),
        ({"epoch": 3, "model": SMALL}, "more than a plain dictionary"),
        ([torch.ones(1)], "more than a plain dictionary"),
        ({"w": torch.ones(2).to_sparse()}, "not a plain tensor"),
        ({"w": torch.ones(2, dtype=torch.complex64)}, "not a plain tensor"),
        ({"w": torch.ones(2)._neg_view()}, "negated"),
        ({"w": torch.ones(1).expand(10**5, 10**5)}, "32 times the file's size"),
    ],
)
def test_anything_but_plain_tensors_is_refused(path, content, message):
    with pytest.raises(UserError, match=message):
        read(path, saved(content))


@pytest.mark.parametrize(
    ("offset", "shape", "strides"), [(1, (4,), (1,)), (0, (2, 2), (3, 1)), (-1, (2,), (1,)), (3, (2,), (-1,))]
)
def test_a_tensor_cannot_reach_outside_its_storage(path, offset, shape, strides):
    tensor = torch_file.Tensor(torch_file.Storage("float32", "0", 4), offset, shape, strides)
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writestr("a/data.pkl", torch_file.dump_pickle({"w": tensor}))
        archive.writestr("a/data/0", bytes(16))
    with pytest.raises(UserError, match="damaged"):
        read(path, stream.getvalue())
