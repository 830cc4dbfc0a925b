import numpy as np
from scipy import ndimage as nd

from tests.scipy.calls import Case

ROWS, COLUMNS = np.mgrid[0:6, 0:7].astype(float)
IMAGE = np.sin(0.7 * ROWS + 0.3) * np.cos(0.5 * COLUMNS + 0.2) + 0.1 * ROWS
LABELS = (ROWS // 3 + 2 * (COLUMNS // 4)).astype(int)
CROSS = nd.generate_binary_structure(2, 1)
BLOB = [2.31, 3.37, 1.6]
WEIGHTS = [0.7, 0.0, 1.2, -0.4, 0.4, 2.6]


def blob(p):
    return np.exp(-((ROWS - p[0]) ** 2 + 0.83 * (COLUMNS - p[1]) ** 2) / p[2] ** 3)


def parts(z):
    return np.stack([z.real, z.imag])


def into_a_buffer(p):
    out = np.empty(IMAGE.shape)
    nd.uniform_filter(blob(p), 3, output=out)
    return nd.gaussian_filter(out, 1.0, output=out)


def of_regions(p):
    labels, count = nd.label(blob(p) > 0.3)
    return nd.sum_labels(blob(p), labels, np.arange(1, count + 1))


WORKS = {
    "correlate1d": (lambda p: nd.correlate1d(blob(p), p, 0, mode="constant", cval=p[0], origin=1), BLOB),
    "convolve1d": (lambda p: nd.convolve1d(blob(p), [1, 3], mode="mirror"), BLOB),
    "correlate": Case(lambda w: nd.correlate(IMAGE, w.reshape(2, 3)) ** 2, WEIGHTS, is_native=True),
    "convolve": (lambda p: nd.convolve(blob(p), CROSS, mode="wrap", origin=(0, -1)), BLOB),
    "convolve: of complex numbers": (lambda p: parts(nd.convolve(blob(p) * 1j + IMAGE, [p + 2j])), BLOB),
    "gaussian_filter": Case(lambda p: nd.gaussian_filter(blob(p), 1.1), BLOB, is_native=True),
    "gaussian_filter: by sigma": (lambda p: nd.gaussian_filter(IMAGE, p, order=(0, 1)), [1.0, 0.7]),
    "gaussian_filter1d": (lambda p: nd.gaussian_filter1d(ROWS.astype(int), p[0], 0, 2, float), [1.5]),
    "gaussian_laplace": (lambda p: nd.gaussian_laplace(blob(p), p[2] / 2), BLOB),
    "gaussian_gradient_magnitude": (lambda p: nd.gaussian_gradient_magnitude(blob(p), 0.8), BLOB),
    "laplace": (lambda p: nd.laplace(blob(p), mode="nearest"), BLOB),
    "sobel": (lambda p: nd.sobel(blob(p), 0), BLOB),
    "prewitt": (lambda p: nd.prewitt(blob(p)), BLOB),
    "uniform_filter": (into_a_buffer, BLOB),
    "uniform_filter1d": (lambda p: nd.uniform_filter1d(blob(p).ravel(), 35), BLOB),
    "maximum_filter": (lambda p: nd.maximum_filter(blob(p), 3), BLOB),
    "minimum_filter": (lambda p: nd.minimum_filter(blob(p), footprint=CROSS), BLOB),
    "median_filter": (lambda p: nd.median_filter(blob(p), 3), BLOB),
    # Along a single axis, SciPy 1.15.0 writes outside its own memory.
    "percentile_filter": Case(lambda p: nd.percentile_filter(blob(p).ravel(), 30, 5), BLOB, since="1.16"),
    "grey_dilation": (lambda w: nd.grey_dilation(IMAGE, structure=w.reshape(2, 3) ** 2), WEIGHTS),
    "grey_opening": (lambda p: nd.grey_opening(blob(p), (2, 3)), BLOB),
    "fourier_gaussian": (lambda p: nd.fourier_gaussian(blob(p), p[2]), BLOB),
    "fourier_uniform": (lambda p: nd.fourier_uniform(blob(p), p[:2]), BLOB),
    "fourier_shift": (lambda p: parts(nd.fourier_shift(np.fft.rfft2(IMAGE), p, n=7)), [0.0, 1.3]),
    "spline_filter": (lambda p: nd.spline_filter(np.tile(blob(p), 8), 4), BLOB),
    "map_coordinates": (lambda x: nd.map_coordinates(IMAGE, x.reshape(2, 2)), [1.3, 2.6, 3.8, 4.4]),
    "map_coordinates: by both": (
        lambda p: nd.map_coordinates(blob(p), [[p[0], -0.4], [7.5, p[1]]], order=1, mode="reflect"),
        BLOB,
    ),
    "shift": (lambda p: nd.shift(blob(p), (0.4, -0.7), order=2, mode="grid-constant"), BLOB),
    "shift: to the nearest pixel": (lambda p: nd.shift(blob(p), (p[0], -0.5), order=0), BLOB),
    "shift: from zero": (lambda p: nd.shift(IMAGE, p, order=5, mode="grid-wrap"), [0.0, 0.0]),
    "zoom": (lambda p: nd.zoom(blob(p), 1.5, mode="nearest", grid_mode=True), BLOB),
    "rotate": (lambda p: nd.rotate(IMAGE, p[0], mode="mirror"), [23.0]),
    "affine_transform": (
        lambda p: nd.affine_transform(IMAGE, p.reshape(2, 3) / 3, order=5, mode="reflect"),
        WEIGHTS,
    ),
    "center_of_mass": (lambda p: np.array(nd.center_of_mass(blob(p), LABELS, [1, 2])), BLOB),
    "sum_labels": (lambda p: nd.sum_labels(blob(p), LABELS, [0, 3]), BLOB),
    "mean": (lambda p: nd.mean(blob(p), LABELS, [1, 2]), BLOB),
    "standard_deviation": (lambda p: nd.standard_deviation(blob(p), LABELS, [1, 2]), BLOB),
    "maximum": (lambda p: nd.maximum(blob(p), LABELS, [1, 2]), BLOB),
    "median": (lambda p: nd.median(blob(p), LABELS, [1, 2]), BLOB),
    "label": (of_regions, BLOB),
    "binary_dilation": (lambda p: blob(p) * nd.binary_dilation(blob(p) > 0.8, iterations=2), BLOB),
    "distance_transform_edt": (lambda p: blob(p) * nd.distance_transform_edt(blob(p) > 0.3), BLOB),
}
REFUSED = {
    "generic_filter": (lambda p: nd.generic_filter(blob(p), np.mean, 3), BLOB),
    "geometric_transform": (lambda p: nd.geometric_transform(blob(p), lambda at: at), BLOB),
    "fourier_ellipsoid": (lambda p: nd.fourier_ellipsoid(blob(p), 2), BLOB),
}
