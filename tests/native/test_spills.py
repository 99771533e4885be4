"""No kernel of the installed wheel keeps values in local memory, which is many times slower."""

import struct

import pytest

from stylegan_ops.native import build_info, images

CUBINS = [image for image in build_info.read()["images"] if image["kind"] == "cubin"]
SIZED, FRAME_SIZE, REGISTERS = 4, 0x11, 0x2F  # a format and two attributes of the section .nv.info


def by_function(cubin, wanted):
    """The value of an attribute for each function."""
    (table,) = struct.unpack_from("<Q", cubin, 40)
    size, count, names = struct.unpack_from("<3H", cubin, 58)
    headers = [struct.unpack_from("<I20xQQI", cubin, table + i * size) for i in range(count)]

    def text(section, offset):
        start = headers[section][1] + offset
        return cubin[start : cubin.index(0, start)].decode()

    sections = {text(names, name): rest for name, *rest in headers}
    symbols, _, symbol_names = sections[".symtab"]
    start, length, _ = sections[".nv.info"]
    found, at = {}, start
    while at < start + length:
        form, attribute, following = struct.unpack_from("<BBH", cubin, at)
        if attribute == wanted:
            symbol, value = struct.unpack_from("<II", cubin, at + 4)
            (name,) = struct.unpack_from("<I", cubin, symbols + 24 * symbol)
            found[text(symbol_names, name)] = value
        at += 4 + following * (form == SIZED)
    return found


@pytest.mark.parametrize("image", CUBINS, ids=lambda i: f"{i['operator']}-{images.label(i)}")
def test_no_kernel_spills(image):
    frames = by_function(build_info.checked_bytes(image), FRAME_SIZE)
    assert frames
    assert {name: size for name, size in frames.items() if size} == {}


@pytest.mark.parametrize("image", CUBINS, ids=lambda i: f"{i['operator']}-{images.label(i)}")
def test_warpgroups_get_all_the_registers_that_they_share_out(image):
    """With fewer, they would wait for ever."""
    counts = by_function(build_info.checked_bytes(image), REGISTERS)
    found = {name: count for name, count in counts.items() if "_warpgroups_" in name}
    assert bool(found) == (
        (image["operator"], images.label(image)) == ("modulated_conv2d", "sm_90a")
    )
    found.pop("modulated_warpgroups_upsampling_f16", None)  # Its two groups share out none.
    of_four_groups = {name for name in found if "_64_" in name or "weight_gradient" in name}
    assert found == {name: 128 if name in of_four_groups else 168 for name in found}
