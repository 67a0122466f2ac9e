import gc
import json
import pickle
import warnings

import pytest
from modules import CORPUS, MLP, ROW_SUMS, SCALE

import tessera


def test_an_error_has_its_place():
    with pytest.raises(tessera.InvalidInput) as raised:
        tessera.parse("ENTRY main {\n  x = f32[8] parameter(0), sharding={devices=[3]<=[8]}\n}", name="bad.hlo")
    for error in (raised.value, pickle.loads(pickle.dumps(raised.value))):
        assert (error.filename, error.line, error.column) == ("bad.hlo", 2, 46)
        assert str(error).startswith(f"bad.hlo:2:46: error: {error.message}\n")
        assert error.note in str(error)


def test_errors_can_be_raised_from_python():
    for kind in (tessera.Error, tessera.InvalidInput, tessera.Unsupported, tessera.CheckFailed):
        error = kind("why")
        assert isinstance(error, tessera.Error)
        assert (str(error), error.message, error.line) == ("why", "why", None)


@pytest.mark.parametrize("text", ["", "\0", b"\xff\xfe", "ENTRY main {"])
def test_what_is_no_module_is_refused(text):
    with pytest.raises(tessera.InvalidInput):
        tessera.parse(text)


def test_a_file_from_windows_reads_alike(tmp_path):
    saved = tmp_path / "mlp.hlo"
    saved.write_text(MLP.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert str(tessera.load(saved)) == str(tessera.load(MLP))


def test_partition_gives_tiles_and_their_shardings():
    whole = tessera.load(MLP)
    program = whole.partition()
    assert [shape.dims for shape in program.parameter_shapes] == [(16, 32), (32, 16), (16, 32)]
    assert program.parameter_shardings == whole.parameter_shardings
    assert (whole.result_shardings, program.result_shardings) == ([None], [tessera.Sharding("{replicated}")])
    assert (program.devices, program.root.opcode) == (4, "all-reduce")
    assert str(pickle.loads(pickle.dumps(program))) == str(program)


def test_both_spellings_give_the_same_shardings():
    shardy, gspmd = (tessera.load(CORPUS / "mlp_train" / name) for name in ("module.hlo", "module.gspmd.hlo"))
    assert shardy.parameter_shardings
    for ours, theirs in zip(shardy.parameter_shardings, gspmd.parameter_shardings, strict=True):
        assert ours.equivalent(theirs)


def test_a_token_has_no_sharding():
    program = tessera.partition(
        """ENTRY main {
          t = token[] parameter(0)
          x = f32[4] parameter(1), sharding={devices=[2]<=[2]}
          ROOT r = (token[], f32[4]) tuple(t, x)
        }"""
    )
    assert program.parameter_shardings == program.result_shardings == [None, tessera.Sharding("{devices=[2]<=[2]}")]


def test_propagate_annotates_each_instruction():
    shardings = {each.name: each.shardings for each in tessera.load(MLP).propagate().instructions}
    assert shardings["a"][0].equivalent("{devices=[1,4]<=[4]}")


def test_an_instruction_outlives_its_module():
    (call,) = tessera.parse(SCALE).custom_calls("scale")
    gc.collect()
    assert (call.name, call.custom_call_target, call.backend_config) == ("y", "scale", 'by "two"')
    assert call.operands[0].shardings == [tessera.Sharding("{devices=[4,1]<=[4]}")]
    assert tessera.parse(SCALE).custom_calls("other") == ()


def test_parameters_can_be_inferred_and_held_to_a_mesh():
    module = tessera.parse(
        """ENTRY main {
          x = f32[6] parameter(0)
          ROOT y = f32[6] negate(x), sharding={devices=[4]<=[4]}
        }"""
    )
    assert module.common_mesh() == tessera.Mesh({"axis_0": 4})
    assert module.partition().parameter_shapes[0].dims == (6,)
    assert module.partition(infer_parameters=True).parameter_shapes[0].dims == (2,)
    held = module.partition(infer_parameters=True, boundary_mesh={"a,b": 2, "c": 2})
    assert held.parameter_shapes == held.result_shapes == [tessera.Shape("f32[3]")]


def test_optimize_makes_a_reduce_scatter():
    program = tessera.optimize(
        ROW_SUMS[: ROW_SUMS.index("ENTRY")]
        + """ENTRY main {
          x = f32[4] parameter(0)
          total = f32[4] all-reduce(x), channel_id=1, replica_groups={{0,1,2,3}}, use_global_device_ids=true,
            to_apply=sum
          id = u32[] partition-id()
          ROOT own = f32[1] dynamic-slice(total, id), dynamic_slice_sizes={1}
        }""",
        devices=4,
    )
    assert program.root.opcode == "reduce-scatter"


def test_a_report_has_its_figures_in_each_form():
    module = tessera.load(MLP)
    report = module.explain(mesh={"model": 4})
    assert (report.bytes, report.collective_count, report.flops) == (3072, 1, 2 * 2 * 16 * 32 * 16)
    (collective,) = report.collectives
    assert (collective.opcode, collective.axes, collective.source) == ("all-reduce", ("model",), "y")
    assert json.loads(report.to_json())["bytes"] == report.bytes
    assert f"{MLP}:9" in str(report)
    assert "<html" in report.to_html() and "<html" not in report._repr_html_()
    assert module.partition().explain(partitioned=True).bytes == report.bytes


def test_a_report_forecasts_advises_and_compares():
    module = tessera.parse(MLP.read_text().replace("{replicated}", "{devices=[4,1]<=[4]}"))
    with pytest.warns(tessera.PartitionWarning, match="more than the limit"):
        report = module.explain(machine="h100", memory="1KiB", advice=False, against=module.partition())
    assert (report.fits, report.advice) == (False, ())
    assert report.seconds == json.loads(report.to_json())["time"]["seconds"] > 0
    assert json.loads(report.to_json())["against"]["bytes"] == module.explain().bytes
    assert tessera.explain(module).advice == ("Change the annotation of %x from [axis_0, -] to replicated.",)


def test_a_sweep_ranks_the_shapes_of_the_mesh():
    text = """HloModule m ENTRY e {
      x = f32[8,2] parameter(0), sharding={mesh['a'=2,'b'=2], [{'a'}, {'b'}]}
      ROOT y = f32[8,2] abs(x), sharding={mesh['a'=2,'b'=2], [{'a'}, {}]} }"""
    best, second, refused = tessera.sweep(text).meshes
    assert (best.mesh, best.bytes) == (tessera.Mesh({"a": 4, "b": 1}), 0)
    assert second.bytes == tessera.explain(text, mesh=second.mesh).bytes == 16
    assert not refused.fits and "cannot be split 4 ways" in refused.refusal
    assert "a=4,b=1" in str(tessera.sweep(text))


def test_a_report_says_what_it_assumes():
    rule = 'frontend_attributes={xla.sdy.sharding_rule="#sdy.op_sharding_rule<([i, j])->([i, j]) {i=8, j=16}, custom>"}'
    with pytest.warns(tessera.PartitionWarning, match="assumed"):
        report = tessera.explain(SCALE.replace('"scale"', f'"CustomSPMDPartitioning", {rule}'))
    assert (report.bytes, len(report.assumptions)) == (0, 1)
    assert tessera.load(MLP).explain().assumptions == ()


def test_names_stay_text_in_a_report():
    page = tessera.parse(ROW_SUMS, name="<script>").explain(mesh={"<script>": 4})._repr_html_()
    assert "<script" not in page and "&lt;script" in page


def test_a_module_of_the_wrong_kind_is_refused():
    whole = tessera.load(MLP)
    with pytest.raises(tessera.InvalidInput, match="partitioned=True"):
        whole.partition().partition()
    with pytest.raises(tessera.InvalidInput, match="not partitioned yet"):
        whole.explain(partitioned=True)


def test_a_message_names_the_code_that_an_op_comes_from():
    traced = SCALE.replace('="scale"', '="scale", metadata={source_file="net.py" source_line=12}')
    note = r"[^\n]\n  note: this op comes from net\.py:12$"
    with pytest.warns(tessera.PartitionWarning, match=note):
        tessera.partition(traced)
    with warnings.catch_warnings(action="ignore"), pytest.raises(tessera.Error, match=note):
        tessera.partition(traced, max_replicated=1)


def test_a_warning_has_its_place_and_can_be_an_error():
    with pytest.warns(tessera.PartitionWarning, match=r'scale\.hlo:4:.*"scale"') as caught:
        tessera.partition(tessera.parse(SCALE, "scale.hlo"))
    assert caught[0].filename == __file__
    with warnings.catch_warnings(), pytest.raises(tessera.PartitionWarning):
        warnings.simplefilter("error")
        tessera.partition(SCALE)


@pytest.mark.parametrize(
    ("options", "kind", "words"),
    [
        ({"device": 4}, TypeError, "'device'.*devices"),
        ({"devices": "4"}, TypeError, "devices must be an integer"),
        ({"devices": True}, TypeError, "devices must be an integer"),
        ({"reassociate": 1}, TypeError, "True or False"),
        ({"boundary_mesh": 4}, TypeError, "mapping"),
        ({"devices": 0}, tessera.InvalidInput, "devices needs a whole number"),
        ({"devices": 2**70}, tessera.InvalidInput, "devices needs a whole number"),
        ({"max_replicated": float("nan")}, tessera.InvalidInput, "max_replicated needs a finite number"),
        ({"devices": 3}, tessera.InvalidInput, "4 devices"),
    ],
)
def test_bad_options_are_refused(options, kind, words):
    with pytest.raises(kind, match=words):
        tessera.load(MLP).partition(**options)


def test_dump_takes_a_path(tmp_path):
    tessera.load(MLP).partition(dump=tmp_path / "passes")
    assert any("all-reduce" in file.read_text() for file in (tmp_path / "passes").iterdir())


def test_a_rule_in_einsum_notation_splits_a_custom_call():
    module = tessera.parse(SCALE)
    assert "f32[2,16] custom-call(" in str(tessera.partition(module, rules={"scale": "... -> ..."}))
    with pytest.raises(tessera.InvalidInput, match="at column 3"):
        tessera.partition(module, rules={"scale": "i + j -> i"})
