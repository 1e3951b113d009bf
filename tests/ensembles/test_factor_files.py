import struct
import subprocess
import sys

import numpy as np
import pytest

from wilsonzoo.ensembles.factor_files import parse_factor, read_factor_file, read_factor_files
from wilsonzoo.errors import InputError

FACTORS = [1.5, -0.25, 2.0]
NUMBERED_ROWS = [(8, 1.5), (9, -0.25), (10, 2.0)]
UNNAMED_ROWS = [(None, factor) for factor in FACTORS]


@pytest.fixture
def read_content(tmp_path):
    def write_and_read(content, file_name="factors.txt"):
        path = tmp_path / file_name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_factor_file(path)

    return write_and_read


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("1.5\n-0.25\n2", UNNAMED_ROWS),
        ("\ufeff# from ms1\r\nweight\r\n1.5D+00  # first\r\n\r\n-.25,\r\n2.0\r\n", UNNAMED_ROWS),
        ("1,5\n-,25\n2\n", UNNAMED_ROWS),
        ('"1,5"\n"-0,25"\n"2,0"\n', UNNAMED_ROWS),
        ("0,9871\n1,0234\n", [(None, 0.9871), (None, 1.0234)]),
        (",9871\n,25\n", [(None, 0.9871), (None, 0.25)]),
        ("1,5\n1,25\n2,0\n", [(None, 1.5), (None, 1.25), (None, 2.0)]),
        ("2;,9871\n", [(2, 0.9871)]),
        ("2\t,9871\n3\t+1,5E-1\n", [(2, 0.9871), (3, 0.15)]),
        ("8,1\n9,1\n", [(8, 1.0), (9, 1.0)]),
        ("cfg,w\n8,2\n9,3\n", [(8, 2.0), (9, 3.0)]),
        ("cfg,w\n8, 1.5\n9,-0.25\n10 , 2\n", NUMBERED_ROWS),
        ("8.0e+00 1.5\n9.0e+00 −0.25\n1.0e+01 2\n", NUMBERED_ROWS),
        ("Nummer;Gewicht\n8;1,5\n9;-,25\n10;2\n;\n", NUMBERED_ROWS),
        ("8 1,5\n9 -0,25\n10 2\n", NUMBERED_ROWS),
        ('8,"1,5"\n9,"-0,25"\n10,2\n', NUMBERED_ROWS),
        ("Ensemble H101,,\n,,\n,cfg,w\n,8,1.5\n,9,-0.25\n,10,2\n", NUMBERED_ROWS),
        ("8\t1.5\r\n9\t-0.25\r\n10\t2\r\n".encode("utf-16"), NUMBERED_ROWS),
        ('"name","w"\n"a,b;c","-0.25"\n"cfg 10","2"\n', [("a,b;c", -0.25), ("cfg 10", 2.0)]),
        (
            '/é è/c.8 1.5\n../c.9\t-0.25\n./c.10: 2\n"c 11" 3\n',
            [("/é è/c.8", 1.5), ("../c.9", -0.25), ("./c.10", 2.0), ("c 11", 3.0)],
        ),
        ("1_000 1.5\n", [("1_000", 1.5)]),
    ],
)
def test_reads_text_variants(content, expected, read_content):
    assert read_content(content) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("2,,9871\n", "line 1: the reweighting factor '' is not"),
        ("2 ,9871\n", "line 1: the comma in '2 ,9871'"),
        ("0,98\n1,25\n2,5\n", "line 1: '0,98' may be the factor 0.98"),
        ("8,0,9871\n9,1,0234\n", "line 1: column 2"),
        ("8;1.5\n9;1,234\n", "line 2: decimal points and decimal commas are mixed at '9;1,234'"),
        ("8;1 234,5\n", "line 1: the reweighting factor '1 234,5'"),
        ("999;0,5\n1.000;0,7\n", "line 2: .* got '1.000'"),
        ("999\t0.5\n1,000\t0.7\n", "line 2: .* got '1,000'"),
        ("0.98 1.02\n", "line 1: the first column .* got '0.98'"),
        ("1e999 1.02\n", "line 1: the first column"),
        ("8 N/A\n9 1.5\n", "line 1: the reweighting factor 'N/A'"),
        ("1.5x\n2.5\n", "line 1: the reweighting factor '1.5x'"),
        ("w\nn/a\n1.5\n", "line 2: the reweighting factor 'n/a'"),
        ("#DIV/0!\n1.5\n", "line 1: the reweighting factor '#DIV/0!'"),
        ("nan\n1\n", "line 1: .* not a finite number"),
        ("1\n1e999\n", "line 2: .* not a finite number"),
        ("8 1\n1\n10 1\n", "line 2: either every line"),
        ("8;1.5;0.5\n9;1.5;\n", "line 2: expected 3 columns as in line 1, got 2"),
        ("0 8 1.5\n1 9 0.5\n", r"line 1: column 2 \(8, 9, …\)"),
        ("8 0 1.5\n8 1 0.5\n", "line 1: column 2"),
        ("8 1.5 1.6e+01\n9 0.5 1.8e+01\n", "line 1: column 3"),
        ("".join(f"{n} {n / 2} 1.{n * n}\n" for n in range(1, 7)), "line 1: column 2"),
        ("8;\n9;\n10;\n11;\n12;\n", "line 1: column 1"),
        ("# cfg w w_err\n8 1.5 0.01\n", "column 3 has the heading 'w_err'"),
        ("cfg,ln(w)\n8,0.01\n", "column 2 has the heading"),
        ("1 1.10 2.10 2.31\n2 0.50 0.70 0.35\n3 1.20 0.50 0.90\n", "line 3: 0.90 is not the product"),
        ("1 1.5e200 2.5e200\n", "line 1: the product .* float64"),
        ("# nothing\n", "holds no reweighting factors"),
        ("", "holds no reweighting factors"),
        (bytes(range(256)), "null byte"),
    ],
)
def test_rejects_ambiguous_or_invalid_text(content, message, read_content):
    with pytest.raises(InputError, match=f"factors.txt: .*{message}") as error:
        read_content(content)
    assert "\n" not in str(error.value)


@pytest.mark.parametrize("number_format", ["{:.4e}", "{:.5f}", "{:.5g}", "{:.18e}"])
@pytest.mark.parametrize(
    "column_names",
    ["a b", "a b s", "a b ab", "ab a b", "a b s abs", "a b ab s", "a b s ab", "a b ab_normalised", "a s"],
)
def test_multiplies_each_factor_once(column_names, number_format, read_content):
    rng = np.random.default_rng(0)
    a, b = rng.lognormal(0, 0.3, (2, 20))
    signs = np.where(np.arange(20) % 7 == 3, -1, 1)
    columns = {"a": a, "b": b, "s": signs, "ab": a * b, "abs": a * b * signs, "ab_normalised": a * b / 1.25}
    names = column_names.split()
    expected = np.prod([columns[name] for name in names if name in ("a", "b", "s")], axis=0)
    if "ab_normalised" in names:
        expected /= 1.25
    lines = [f"{n + 1} " + " ".join(number_format.format(columns[name][n]) for name in names) for n in range(20)]
    numbers, factors = zip(*read_content("\n".join(lines)), strict=True)
    assert numbers == tuple(range(1, 21))
    assert factors == pytest.approx(expected, rel=2e-4)


def test_multiplies_independent_factors_close_to_one(read_content):
    rows = read_content("#nc RWTM2_EO RWRAT RWRAT2\n1 1.0003 0.9991 1.0002\n2 -0.9998 1.0004 1.0011\n")
    assert dict(rows) == pytest.approx({1: 1.0003 * 0.9991 * 1.0002, 2: -0.9998 * 1.0004 * 1.0011}, rel=1e-14)


def test_detects_product_with_factor_rounded_to_one(read_content):
    assert read_content("1 5.1234 1.0000 5.1236\n2 7.5001 1.0000 7.4998\n") == [(1, 5.1236), (2, 7.4998)]


def test_parse_factor_accepts_finite_numbers_only():
    assert [parse_factor(value) for value in (2, np.float32(0.5), " -1.5D+00")] == [2.0, 0.5, -1.5]
    for value in (np.nan, np.inf, "1,5", "1_0", None, 1j, [1.0]):
        with pytest.raises(InputError, match="not a finite number"):
            parse_factor(value)


def encode_ms1(version, numbers, lnr_blocks):
    """Return an ms1.dat file. Each of `lnr_blocks` has the shape (record count, nfct, nsrc)."""
    nfct = [block.shape[1] for block in lnr_blocks]
    nsrc = [block.shape[2] for block in lnr_blocks]
    header = {"1.2": [len(nsrc), *nsrc], "1.6": [len(nsrc), *nfct, *nsrc], "2.0": [2 * len(nsrc), *nfct, *nsrc, 0]}
    content = np.array(header[version], "<i4").tobytes()
    for index, number in enumerate(numbers):
        content += struct.pack("<i", number)
        for block in lnr_blocks:
            lnr = block[index]
            sqn = 3072 + np.sin(np.nan_to_num(lnr))
            if version == "2.0":
                for array in (sqn, lnr):
                    content += struct.pack("<4i", 2, lnr.shape[0], 2 * lnr.shape[1], 8)
                    content += np.stack([array, 1e-17 * array], axis=-1).astype("<f8").tobytes()
            else:
                content += np.stack([sqn, lnr], axis=1).astype("<f8").tobytes()
    return content


@pytest.mark.parametrize("version", ["1.2", "1.6", "2.0"])
@pytest.mark.parametrize("shapes", [[(1, 1)], [(1, 2)], [(2, 3), (1, 1)], [(3, 2), (1, 4), (2, 2)]])
def test_detects_ms1_layout(version, shapes, read_content):
    rng = np.random.default_rng(1)
    for record_count in range(1, 30):
        numbers = list(range(2, 2 + 2 * record_count, 2))
        blocks = [rng.normal(size=(record_count, 1 if version == "1.2" else nfct, nsrc)) for nfct, nsrc in shapes]
        expected = np.prod([np.exp(-block).mean(axis=2).prod(axis=1) for block in blocks], axis=0)
        rows = read_content(encode_ms1(version, numbers, blocks), "run.ms1.dat")
        assert dict(rows) == pytest.approx(dict(zip(numbers, expected, strict=True)), rel=1e-13)


@pytest.mark.parametrize("version", ["1.2", "1.6", "2.0"])
def test_rejects_truncated_ms1_record(version, read_content):
    blocks = [np.random.default_rng(2).normal(size=(3, 1, 2))]
    content = encode_ms1(version, [1, 2, 3], blocks)
    record_boundaries = {len(encode_ms1(version, range(count), blocks)) for count in (1, 2)}
    for size in set(range(4, len(content))) - record_boundaries:
        with pytest.raises(InputError, match="truncated"):
            read_content(content[:size], "run.ms1.dat")


def test_rejects_invalid_ms1_values(read_content):
    with pytest.raises(InputError, match="configuration 2 is not a finite"):
        read_content(encode_ms1("1.6", [1, 2], [np.array([[[0.0]], [[np.nan]]])]), "run.ms1.dat")
    with pytest.raises(InputError, match="must increase, but 2 follows 2"):
        read_content(encode_ms1("1.6", [2, 2], [np.zeros((2, 1, 1))]), "run.ms1.dat")


def test_rejects_possible_trajectory_numbers(read_content):
    blocks = [np.zeros((3, 1, 2))]
    for numbers, file_name in [([2, 4, 6], "run.rwms.dat"), ([5, 6, 7], "run.rwms.dat"), ([2, 4, 6], "weights.dat")]:
        with pytest.raises(InputError, match="may be trajectory numbers"):
            read_content(encode_ms1("1.6", numbers, blocks), file_name)
    assert read_content(encode_ms1("1.6", [1, 2, 3], blocks), "run.rwms.dat") == [(1, 1.0), (2, 1.0), (3, 1.0)]


def test_large_partial_factors_do_not_overflow(read_content):
    content = encode_ms1("1.6", [1], [np.full((1, 1, 2), -1000.0), np.full((1, 1, 2), 1001.0)])
    assert dict(read_content(content, "run.ms1.dat")) == pytest.approx({1: np.exp(-1)})


@pytest.mark.parametrize("offset", [-5000.0, 5000.0])
def test_replicas_share_one_normalisation(offset, tmp_path):
    paths = [tmp_path / "r0.ms1.dat", tmp_path / "r1.ms1.dat"]
    for path, lnr in zip(paths, ([0.0, 1.0], [2.0, 3.0]), strict=True):
        path.write_bytes(encode_ms1("2.0", [1, 2], [offset + np.reshape(lnr, (2, 1, 1))]))
    factors = [factor for rows in read_factor_files(paths) for _, factor in rows]
    assert factors == pytest.approx(np.exp(-np.arange(4)))
    with pytest.raises(InputError, match="common normalisation"):
        read_factor_file(paths[0])
    (tmp_path / "r2.txt").write_text("1 1.5\n")
    with pytest.raises(InputError, match="common normalisation"):
        read_factor_files([*paths, tmp_path / "r2.txt"])


def test_import_does_not_load_torch():
    code = "import sys, wilsonzoo.ensembles.factor_files; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
