import gzip
import subprocess
from shutil import which

import numpy as np
import pandas as pd
import pytest

from hmc_conformance.draws.reading import read_draws
from hmc_conformance.errors import InputError
from hmc_conformance.problem_file import build_problem


def standard_normal(dimension):
    target = {"name": "gaussian", "mean": [0] * dimension}
    return build_problem({"target": target, "step_size": 1, "num_steps": 1}, "")


def frame(x, **more):
    return pd.DataFrame(x, columns=list("abc")[: x.shape[1]]).assign(**more)


def edited(change, **options):
    return lambda x, path: path.write_bytes(change(frame(x).to_csv(**options)).encode())


def save_npy(x, path):
    with path.open("wb") as file:
        np.save(file, x)


def save_npz(path, *arrays, **named):
    with path.open("wb") as file:
        np.savez_compressed(file, *arrays, **named)


def assert_reads_as(source, chains, **options):
    read = read_draws(source, standard_normal(chains[0].shape[1]), **options)
    assert [len(chain) for chain in read.chains] == [len(chain) for chain in chains]
    np.testing.assert_array_equal(np.concatenate(read.chains), np.concatenate(chains))
    assert not read.obstacles


@pytest.fixture
def x(chain):
    return chain[:300]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "draws"


WRITERS = {
    "npy": save_npy,
    "npz": lambda x, path: save_npz(path, x),
    "npz with more": lambda x, path: save_npz(path, q=x, mass=np.eye(x.shape[1]), step_size=1),
    **{
        method: lambda x, path, method=method: frame(x).to_csv(path, compression=method)
        for method in ("gzip", "bz2", "xz")
    },
    "numpy": lambda x, path: np.savetxt(path, x),
    "numpy header": lambda x, path: np.savetxt(path, x, delimiter=",", header="my 2 draws"),
    "numpy index": lambda x, path: np.savetxt(path, np.c_[np.arange(len(x)), x], delimiter=", "),
    "aligned": lambda x, path: np.savetxt(path, x, "%28.17e"),
    "pandas": lambda x, path: frame(x).to_csv(path),
    "pandas numbered": lambda x, path: pd.DataFrame(x).to_csv(path, index=False),
    "pandas numbered index": lambda x, path: pd.DataFrame(x).to_csv(path),
    "pandas twice": lambda x, path: frame(x).reset_index().to_csv(path),
    "pandas bare": lambda x, path: frame(x).to_csv(path, header=False),
    "tabs": lambda x, path: frame(x).to_csv(path, sep="\t"),
    "spaces": lambda x, path: frame(x).to_csv(path, sep=" "),
    "quoted": lambda x, path: frame(x).to_csv(path, quoting=1),
    "row names": lambda x, path: frame(x).rename(index="draw {}".format).to_csv(path),
    "sampler columns": lambda x, path: frame(x, lp__=np.nan, n__=3).to_csv(path, na_rep="NA"),
    "remarks": lambda x, path: frame(x, Notes=["a", "b"] * 150, by="me", n_steps=1).to_csv(path),
    "totals": lambda x, path: frame(x, gradients=range(0, 900, 3)).to_csv(path, index=False),
    "mark": lambda x, path: frame(x).to_csv(path, header=False, encoding="utf-8-sig"),
    "windows": edited(lambda text: text.replace("\n", "\r\n")),
    "old mac": edited(lambda text: text.replace("\n", "\r")),
    "double spaced": edited(lambda text: text.replace("\n", "\r\r\n")),
    "title": edited(lambda text: "Draws of run 2,,,\n,,,\n" + text + ",,,\n\n"),
    "trailing commas": edited(lambda text: text.replace("\n", ",\n")),
    "fortran": edited(lambda text: text.replace("e", "D"), sep=" ", float_format="%.17e"),
    "minus sign": edited(lambda text: text.replace("-", "−")),
} | {
    f"decimal commas {sep!r} {full}": edited(str, sep=sep, decimal=",", header=full, index=full)
    for sep in ";\t ,"
    for full in (True, False)
}


@pytest.mark.parametrize("dimension", [1, 2, 3])
@pytest.mark.parametrize("writer", WRITERS)
def test_the_usual_ways_of_saving_give_the_same_numbers(x, path, writer, dimension):
    WRITERS[writer](x[:, :dimension], path)
    assert_reads_as(path, [x[:, :dimension]])


@pytest.mark.skipif(not which("Rscript"), reason="needs R")
def test_tables_that_r_writes(x, tmp_path):
    x = x.round(8)
    np.savetxt(tmp_path / "x", x, "%.8f")
    writers = ["write.csv", "write.csv2", "write.table"]
    script = "x <- read.table('x'); " + "; ".join(f"{name}(x, '{name}')" for name in writers)
    subprocess.run(["Rscript", "-e", script], cwd=tmp_path, check=True)
    for name in writers:
        assert_reads_as(tmp_path / name, [x])


def test_objects_in_python(x):
    for source in (x, x.tolist(), list(x), frame(x), pd.DataFrame(x), x[None]):
        assert_reads_as(source, [x])
    for source in (x[:, 0], x[:, 0].tolist(), frame(x)["a"]):
        assert_reads_as(source, [x[:, :1]])
    assert_reads_as([x[:100], x[100:]], [x[:100], x[100:]])
    assert_reads_as(x.reshape(60, 5, 3), np.split(x, 60))


def test_chains_are_never_joined(x, path, tmp_path):
    halves, labels, counts = np.split(x, 2), np.repeat([1, 2], 150), np.tile(np.arange(150), 2)
    bare = [frame(half).to_csv(index=False, header=False) for half in halves]
    for text in [
        frame(x, chain=labels).to_csv(),
        frame(x, Chain=np.repeat(["A", "B"], 150)).to_csv(index=False),
        frame(x, **{".chain": labels, ".iteration": counts, ".draw": range(300)}).to_csv(),
        frame(x, chain=labels, draw=counts).sort_values(["draw", "chain"]).to_csv(),
        pd.concat(map(frame, halves)).to_csv(),
        "".join(frame(half).to_csv(index=False) for half in halves),
        "".join(pd.DataFrame(half).to_csv(index=False) for half in halves),
        "\n".join(bare),
        "# chain 2\n".join(bare),
    ]:
        path.write_text(text)
        assert_reads_as(path, halves)
    save_npy(np.array(halves), path)
    assert_reads_as(path, halves)
    assert_reads_as(frame(x, chain=labels, draw=counts).set_index(["chain", "draw"]), halves)
    np.savetxt(path, halves[0])
    np.save(tmp_path / "second.npy", halves[1])
    assert_reads_as([path, tmp_path / "second.npy"], halves)


def test_uneven_short_chains_are_not_joined(x, path):
    moves = x[np.r_[True, np.diff(x, axis=0).any(axis=1)]]
    chains = np.split(moves, np.cumsum([2, 9, 3, 40, 5, 12]))
    for gap in ("\n", "# chain 7\n", "# New chain\n", "a,b,c\n"):
        rows = [frame(chain).to_csv(index=False, header=False) for chain in chains]
        path.write_text("a,b,c\n" + gap.join(rows))
        assert_reads_as(path, chains)


def test_a_comment_that_names_another_chain_starts_one(x, path):
    moves = x[np.r_[True, np.diff(x, axis=0).any(axis=1)]]
    chains = np.split(moves, np.cumsum([2, 9, 3, 40, 5, 12]))
    path.write_text(
        "".join(
            f"# chain {number}: from a new start\n" + frame(chain).to_csv(index=False, header=False)
            for number, chain in enumerate(chains)
        )
    )
    assert_reads_as(path, chains)


def test_named_arrays(x, path):
    save_npz(path, chain0=x[:100], chain1=x[100:], lp=x[:, 0])
    assert_reads_as(path, [x[:100], x[100:]])
    halves = x.reshape(2, 150, 3)
    for draws, chains in [(x, [x]), (halves, halves)]:
        variables = {"a": draws[..., 1:], "z": draws[..., 0], "p": -draws, "q": draws}
        save_npz(path, **variables)
        for source in (path, variables):
            assert_reads_as(source, chains, columns=["z", "a"])
            assert_reads_as(source, chains, columns=["q"])
        with pytest.raises(InputError, match=r"the arrays 'a' .*--columns"):
            read_draws(path, standard_normal(3))
        with pytest.raises(InputError, match="do not make up draws of dimension 3"):
            read_draws(path, standard_normal(3), ["a"])


@pytest.mark.parametrize(
    ("saved", "obstacle"),
    [
        ({"n_steps": np.arange(300) % 2 + 1}, "1 to 2 steps"),
        ({"step_size": np.full(300, 0.5)}, "step size is 0.5"),
        ({"tune": np.arange(300) < 9}, "warm-up"),
        ({"n_steps": np.r_[1, [3] * 299], "diverging": np.arange(300) == 0}, None),
        ({"step_size": np.full(300, 0.5), "step_size_bar": np.ones(300)}, None),
        ({"step_size": np.ones(300), "step_size_bar": np.full(300, 0.5)}, "step size is 0.5"),
        ({"step_size": np.full(300, 2), "step_size_bar": np.full(300, 0.5)}, "step size is 0.5"),
        ({"step_size_bar": np.full(300, 0.5)}, "step size is 0.5"),
        ({"step_size": np.linspace(0.9, 1.1, 300), "step_size_bar": np.ones(300)}, "varies"),
    ],
)
def test_statistics_beside_the_draws(x, saved, obstacle):
    for source, columns in [(saved | {"q": x}, None), (frame(x, **saved), list("abc"))]:
        found = read_draws(source, standard_normal(3), columns).obstacles
        assert [obstacle in each for each in found] == ([True] if obstacle else [])


def test_a_file_that_unpacks_to_too_much(x, path, problem, monkeypatch):
    monkeypatch.setattr("hmc_conformance.draws.sources.MAX_UNPACKED", 1000)
    for writer in ("npz", "gzip"):
        WRITERS[writer](x, path)
        with pytest.raises(InputError, match="unpacks to over"):
            read_draws(path, problem)


def test_arviz(x, path):
    arviz = pytest.importorskip("arviz")
    chains = x.reshape(2, 150, 3)
    data = arviz.from_dict({"posterior": {"z": chains[..., 0], "a": chains[..., 1:]}})
    data.to_netcdf(path)
    for source in (path, data, data.posterior):
        assert_reads_as(source, chains, columns=["z", "a"])
    assert_reads_as(data.posterior["a"], chains[..., 1:])
    problem, thinned = standard_normal(3), data.sel(draw=slice(0, None, 2))
    with pytest.raises(InputError, match="several variables"):
        read_draws(path, problem)
    assert "thinned" in read_draws(thinned, problem, ["z", "a"]).obstacles[0]
    data["sample_stats"] = arviz.dict_to_dataset({"tree_depth": np.ones((2, 150))})
    assert "NUTS" in read_draws(data, problem).obstacles[0]
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(InputError, match="not a readable netCDF"):
        read_draws(path, problem)


def test_columns_by_name_variable_or_number(x, path):
    frame(x, energy=np.nan, note="fine").to_csv(path)
    assert_reads_as(path, [x[:, ::-1]], columns=["c", "b", "a"])
    assert_reads_as(path, [x], columns=["2", "3", "4"])
    pd.DataFrame(np.c_[x, x], columns=["q.1", "q.2", "q.3", "p_q.1", "p_q.2", "qq"]).to_csv(path)
    assert_reads_as(path, [x], columns=["q"])
    with pytest.raises(InputError, match="no column 'r'"):
        read_draws(path, standard_normal(3), ["r"])


def test_elements_go_by_their_numbers(x, path):
    table = pd.DataFrame(x[:, [0, 2, 1]], columns=["q[1]", "q[10]", "q[2]"])
    assert_reads_as(table, [x])
    table.assign(**{"": range(300)}).to_csv(path, index=False)
    assert_reads_as(path, [x])


def test_a_counter_shows_thinning_and_gaps(x, problem):
    assert "thinned" in read_draws(frame(x)[::5], problem).obstacles[0]
    without_rejections = read_draws(frame(x).drop_duplicates(), problem)
    assert not without_rejections.obstacles
    assert "rows were removed" in without_rejections.notes[0]


def with_cell(cell):
    def write(x, path):
        table = frame(x).astype(object)
        table.iloc[250, 1] = cell
        table.to_csv(path, sep=";")

    return write


@pytest.mark.parametrize(
    ("write", "message"),
    [
        *[
            (with_cell(cell), rf"line 252, column 3 \('b'\): '{cell}' is not a finite number")
            for cell in ["abc", "NA", "nan", "inf", "1_0", "1e999", "#N/A", "1.2.3"]
        ],
        (with_cell(""), "line 252, column 3 .*empty"),
        (with_cell("1,234"), "line 252, column 3 .*ambiguous"),
        (edited(lambda text: text + "300;1.234;1,5;2,5", sep=";", decimal=","), "302.*ambiguous"),
        (edited(lambda text: text + "300,0.5"), "line 302 is filled up to column 2"),
        (edited(lambda text: text + "300,1,2,3,4"), "line 302 is filled up to column 5"),
        (edited(lambda text: text + "mean,1,2,3"), "line 302, column 1: 'mean'"),
        (edited(lambda text: "0.5,oops,1\n" + text, header=False, index=False), "line 1, column 2"),
        (lambda x, path: frame(x[:, :2]).to_csv(path), "2 columns of draws .* dimension is 3"),
        (lambda x, path: np.savetxt(path, np.c_[range(300), x[:, :2]]), "2 columns of draws"),
        (lambda x, path: frame(x, lp=x[:, 0]).to_csv(path), "4 columns .*'lp'.*--columns"),
        (lambda x, path: np.savetxt(path, x.T), "transpose"),
        (lambda x, path: np.savetxt(path, np.c_[np.arange(300) % 6, x]), "chains that take turns"),
        (lambda x, path: frame(x).sort_values("a").to_csv(path), "order in which they were drawn"),
        (lambda x, path: frame(x)[::-1].to_csv(path), "order in which they were drawn"),
        (lambda x, path: frame(x).to_csv(path, encoding="utf-16"), "not UTF-8"),
        (lambda x, path: path.write_text(""), "it is empty"),
        (lambda x, path: path.write_bytes(gzip.compress(x.tobytes())[:99]), "cannot be unpacked"),
        (lambda x, path: frame(x).to_csv(path, compression="zip"), "zip archive"),
        (lambda x, path: save_npz(path, x.astype(object)), "not a readable .npz"),
        (lambda x, path: save_npz(path), "no arrays"),
        (lambda x, path: path.write_text("a,b,c\n"), "rows of numbers"),
        (edited(lambda text: text + "#NUM!,1,2", index=False), "line 302, column 1"),
        (lambda x, path: path.write_text("1" * 2**23), "line 1 has over"),
        (lambda x, path: None, "No such file"),
        (lambda x, path: path.mkdir(), "directory"),
        (lambda x, path: save_npy(x.astype(object), path), "not a readable .npy"),
        (lambda x, path: save_npy(x.astype(complex), path), "complex128"),
        (lambda x, path: save_npy(np.r_[x, [[0, np.nan, 0]]], path), "row 301, column 2: nan"),
        (lambda x, path: save_npy(np.stack(np.split(x, 2), 1), path), r"like \(chains, draws, d"),
    ],
)
def test_a_mistake_names_its_place(x, path, problem, write, message):
    write(x, path)
    with pytest.raises(InputError, match=f"draws: .*{message}"):
        read_draws(path, problem)


def test_a_bad_cell_in_a_data_frame(x, problem):
    table = frame(x).astype(object)
    table.iloc[7, 2] = "lost"
    with pytest.raises(InputError, match=r"row 8, column 3 \('c'\): 'lost' is not a number"):
        read_draws(table, problem)


def test_chains_that_do_not_belong_together(x, path, problem):
    np.savetxt(path, x)
    with pytest.raises(InputError, match="given twice"):
        read_draws([path, str(path)], problem)
    with pytest.raises(InputError, match=r"chain 2: .*another order"):
        read_draws([frame(x), frame(x)[["b", "a", "c"]]], problem)
