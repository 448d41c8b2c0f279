"""Every row of the operators' sample table is exported and agrees in ONNX Runtime, or is listed here as refused."""

import numpy as np
import pytest

import mxnet as mx
from export.sessions import session_for
from ops.table import Row, load

ROWS = {name: row for name, row in load().items() if isinstance(row, Row) and row.expected and not row.training}
REFUSALS = {
    "runs in Python": """_contrib_MultiBoxTarget _contrib_bipartite_matching
        _contrib_fft _contrib_ifft _contrib_index_copy _histogram _image_resize _npi_eigvals _npi_eigvalsh _npi_lcm
        _npi_lcm_scalar _npi_pinv _npi_pinv_scalar_rcond _npx_index_update _scatter_set_nd scatter_nd
        numpy_linalg-_npi_norm-5 numpy_linalg-_npi_norm-8 _npi_gcd _npi_gcd_scalar""",
    "no such operator": """_npi_cholesky _npi_solve _npi_tensorinv _npi_tensorsolve linalg_det linalg_inverse
        linalg_potrf linalg_potri linalg_slogdet linalg_trsm _contrib_RROIAlign""",
    "draws random numbers": """_image_random_brightness _image_random_contrast _image_random_hue
        _image_random_saturation _image_random_crop _image_random_flip_left_right""",
    "shape depends on the data": """_contrib_boolean_mask _npi_bincount _npi_unique _npx_nonzero
        numpy_arrays-_npi_delete-1 _contrib_dynamic_reshape""",
    "overwrites it": """_adamw_update _contrib_group_adagrad_update _mp_adamw_update _multi_adamw_update
        _multi_lamb_update _multi_mp_adamw_update _multi_mp_lamb_update _sparse_adagrad_update adam_update ftml_update
        ftrl_update lamb_update_phase1 mp_lamb_update_phase1 mp_lamb_update_phase2 mp_nag_mom_update mp_sgd_mom_update
        mp_sgd_update multi_mp_sgd_mom_update multi_mp_sgd_update multi_sgd_mom_update nag_mom_update
        preloaded_multi_mp_sgd_mom_update preloaded_multi_mp_sgd_update preloaded_multi_sgd_mom_update rmsprop_update
        rmspropalex_update sgd_mom_update signum_update _adabelief_update _mp_adabelief_update
        _multi_adabelief_update _multi_mp_adabelief_update _multi_lans_update _multi_mp_lans_update""",
}
"""By reason, the operators or single rows that have no form in ONNX."""
RUNTIME_GAPS = {
    "erfinv": "ONNX Runtime has no Erf for float64",
    "digamma": "ONNX Runtime has no Tan for float64",
    "elementwise-log10-1": "the last digit of Log is the runtime's, and this row truncates it",
}
REFUSED = {
    name: reason
    for reason, listed in REFUSALS.items()
    for name, row in ROWS.items()
    if {name, row.op}.intersection(listed.split())
}


def inputs_of(row):
    return {f"x{i}": x for i, x in enumerate(row.inputs_as(np.float32))}


def export(row, folder):
    inputs = inputs_of(row)
    symbol = mx.sym.Symbol._functions[row.op](*map(mx.sym.var, inputs), **row.attrs, name="subject")
    shapes, dtypes = [x.shape for x in inputs.values()], [x.dtype for x in inputs.values()]
    return mx.onnx.export_model(symbol, {}, shapes, dtypes, folder / "model.onnx")


@pytest.mark.parametrize("name", [name for name in ROWS if name not in REFUSED])
def test_an_operator_agrees(name, tmp_path):
    row = ROWS[name]
    path = export(row, tmp_path)
    if gap := RUNTIME_GAPS.get(name) or RUNTIME_GAPS.get(row.op):
        pytest.skip(gap)
    wanted = row.expected(*row.inputs)
    wanted = wanted if isinstance(wanted, tuple | list) else [wanted]
    for result, expected in zip(session_for(path).run(None, inputs_of(row)), wanted, strict=True):
        np.testing.assert_allclose(result, expected, rtol=10 * row.tolerance, atol=10 * row.tolerance)


@pytest.mark.parametrize("name", REFUSED)
def test_an_operator_is_refused_by_name(name, tmp_path):
    with pytest.raises(mx.MXNetError, match=rf"(subject|x\d).*{REFUSED[name]}$"):
        export(ROWS[name], tmp_path)
