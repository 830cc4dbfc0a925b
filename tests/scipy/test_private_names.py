"""All the private names of SciPy's that duals relies on. CI tries the oldest SciPy and the newest.

When one is gone, the compiled code in its place has no rule, and is refused.
"""

import importlib
import pkgutil
import re

import pytest
import scipy

from duals._scipy import rules
from duals._scipy.special import ufuncs
from tests.processes import ROOT

# By the first and the last minor version that is known to have them. Each line has a module and its names.
NEWEST = 99
PRIVATE = {
    (15, NEWEST): """
        _lib._util: _asarray_validated
        fft._basic_backend: fft
        fft._fftlog_backend: fht
        fft._realtransforms_backend: dct
        integrate: _quadrature
        interpolate: _cubic
        interpolate._bsplines: _lsq_solve_qr
        interpolate._dierckx: _coloc data_matrix evaluate_all_bspl evaluate_spline find_interval
        interpolate._fitpack_impl: splantider splder
        interpolate._interpnd: _ndim_coords_from_arrays
        interpolate._interpnd.NDInterpolatorBase: __call__ __init__ _check_call_shape _scale_x
        interpolate._ppoly: evaluate evaluate_bernstein fix_continuity integrate real_roots
        interpolate._rbfinterp_pythran: _build_evaluation_coefficients
        interpolate._rgi_cython: evaluate_linear_2d find_indices
        linalg: _basic _decomp
        ndimage._nd_image: correlate correlate1d fourier_filter fourier_shift geometric_transform
            min_or_max_filter min_or_max_filter1d rank_filter spline_filter1d uniform_filter1d zoom_shift
        ndimage._rank_filter_1d: rank_filter
        optimize: _constraints _minpack_py
        optimize._optimize: rosen
        signal._peak_finding_utils: _local_maxima_1d _peak_prominences _peak_widths _select_by_peak_distance
        signal._sigtools: _convolve2d _correlateND _medfilt2d
        sparse.linalg: _dsolve
        sparse.linalg._interface: _CustomLinearOperator
        spatial._distance_pybind: cdist_braycurtis cdist_canberra cdist_chebyshev cdist_cityblock
            cdist_euclidean cdist_minkowski cdist_sqeuclidean pdist_braycurtis pdist_canberra
            pdist_chebyshev pdist_cityblock pdist_euclidean pdist_minkowski pdist_sqeuclidean
        spatial._distance_wrap: cdist_cosine_double_wrap cdist_jensenshannon_double_wrap
            cdist_mahalanobis_double_wrap cdist_seuclidean_double_wrap pdist_cosine_double_wrap
            pdist_jensenshannon_double_wrap pdist_mahalanobis_double_wrap pdist_seuclidean_double_wrap
        spatial._hausdorff: directed_hausdorff
        special: _support_alternative_backends
        special._basic: polygamma
        special._special_ufuncs: assoc_legendre_p legendre_p sph_harm_y sph_legendre_p
        special._ufuncs: _beta_pdf _beta_ppf _binom_cdf _binom_isf _binom_pmf _binom_ppf _binom_sf
            _cauchy_isf _cauchy_ppf _cosine_cdf _cosine_invcdf _cospi _invgauss_isf _invgauss_ppf _lambertw
            _lgam1p _log1pmx _nbinom_cdf _nbinom_isf _nbinom_kurtosis_excess _nbinom_mean _nbinom_pmf
            _nbinom_ppf _nbinom_sf _nbinom_skewness _nbinom_variance _ncf_isf _ncf_kurtosis_excess _ncf_mean
            _ncf_pdf _ncf_sf _ncf_skewness _ncf_variance _nct_isf _nct_kurtosis_excess _nct_mean _nct_pdf
            _nct_sf _nct_skewness _nct_variance _ncx2_isf _ncx2_pdf _ncx2_sf _riemann_zeta _sinpi
            _skewnorm_cdf _skewnorm_isf _skewnorm_ppf _spherical_in _spherical_in_d _spherical_jn
            _spherical_jn_d _spherical_kn _spherical_kn_d _spherical_yn _spherical_yn_d _zeta
        stats: _distn_infrastructure
        stats._continuous_distns.genextreme_gen: _isf _loglogcdf _logpdf _munp _ppf _stats
        stats._continuous_distns.genpareto_gen: _logpdf _logsf _munp
        stats._continuous_distns.kappa4_gen: _cdf _get_support _logcdf _logpdf _pdf _ppf
        stats._continuous_distns.pearson3_gen: _cdf _logpdf _ppf _sf
        stats._continuous_distns.skewnorm_gen: _logpdf _pdf
        stats._morestats: _yeojohnson_transform
        stats._multivariate._PSD: __init__
        stats._multivariate.multivariate_normal_gen: _cdf
        stats._stats: gaussian_kernel_estimate gaussian_kernel_estimate_log von_mises_cdf
    """,
    (17, NEWEST): """
        interpolate._dierckx: evaluate_ndbspline
        interpolate._rbfinterp_np: _build_and_solve_system
        spatial.transform._rigid_transform_cy: apply as_dual_quat as_exp_coords compose_transforms
            from_dual_quat from_exp_coords from_matrix from_rotation from_translation inv mean
            normalize_dual_quaternion pow setitem
        spatial.transform._rigid_transform_xp: apply as_dual_quat as_exp_coords compose_transforms
            from_dual_quat from_exp_coords from_matrix from_rotation from_translation inv mean
            normalize_dual_quaternion pow setitem
        spatial.transform._rotation_cy: align_vectors apply approx_equal as_davenport as_euler as_matrix
            as_mrp as_quat as_rotvec compose_quat from_davenport from_euler from_matrix from_mrp from_quat
            from_rotvec inv magnitude mean pow setitem
        spatial.transform._rotation_xp: align_vectors apply approx_equal as_davenport as_euler as_matrix
            as_mrp as_quat as_rotvec compose_quat from_davenport from_euler from_matrix from_mrp from_quat
            from_rotvec inv magnitude mean pow setitem
        special._ufuncs: _log1mexp
    """,
    (18, NEWEST): """
        fft._duccfft.pyduccfft: c2c c2r dct dst r2c r2r_fftpack
        interpolate._fitpack: bispeu bispev dblint fpchec parcur parder pardeu spalde splder splev splint
            sproot
        interpolate._fitpack2: _curfit _regrid_smth
    """,
    (15, 17): """
        fft._pocketfft.pypocketfft: c2c c2r dct dst r2c r2r_fftpack
        interpolate._dfitpack: bispeu bispev dblint fpchec fpcurf0 fpcurfm1 parder pardeu regrid_smth spalde
            splder splev splint sproot
        interpolate._fitpack: _parcur
    """,
    (15, 15): """
        interpolate._bspl: evaluate_ndbspline
        interpolate._rbfinterp: _build_and_solve_system
        special._ufuncs: _nct_ppf _ncx2_cdf _ncx2_ppf
    """,
}
MINOR = int(scipy.__version__.split(".")[1])
VERSIONS = {
    f"scipy.{module}.{name}": versions
    for versions, text in PRIVATE.items()
    for module, names in re.findall(r"(\S+):((?:\s+\w+(?=\s))+)", text)
    for name in names.split()
}


def exists(name):
    try:
        pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        return False
    return True


pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def test_each_name_is_there():
    wanted = [name for name, (first, last) in VERSIONS.items() if first <= MINOR <= last]
    assert len(wanted) > 100
    assert [name for name in wanted if not exists(name)] == []


def test_each_rule_with_a_private_name_is_listed():
    for module in rules.MODULES.values():
        importlib.import_module(f"duals._scipy.{module}")
    used = [name for named in rules.RULES.values() for name in named if re.search(r"\._(?!_)", name)]
    used += [f"scipy.special._ufuncs.{name}" for name in ufuncs._BY_NAME if name.startswith("_")]
    assert set(filter(exists, used)) - VERSIONS.keys() == set()


def test_each_private_module_in_the_source_is_listed_and_none_is_imported():
    source = "\n".join(path.read_text("utf-8") for path in (ROOT / "duals").glob("**/*.py"))
    for module in set(re.findall(r'"(scipy(?:\.[a-z]\w*)*\._\w+)', source)):
        assert any(name.startswith(module) for name in VERSIONS), module
    assert re.findall(r"(?m)^\s*(?:from|import) scipy\S*(?:\._| import _).*", source) == []
