import numpy as np
from scipy import fft, fftpack

X = np.sin(1.0 + np.arange(12.0) ** 2)


def parts(z):
    return np.stack([z.real, z.imag])


def grid(x):
    return np.sin(x).reshape(3, 4)


def spectrum(x):
    return grid(x) + 1j * grid(x[::-1] ** 2)


WORKS = {
    "fft": (lambda x: parts(fft.fft(np.sin(x), 16, norm="ortho")), X),
    "ifft": (lambda x: parts(fft.ifft(spectrum(x), axis=0, overwrite_x=True)), X),
    "rfft": (lambda x: abs(fft.rfft([x[0], 2, x[1], x[2]], workers=2)), X[:3]),
    "irfft": (lambda x: fft.irfft(spectrum(x), 7), X),
    "hfft": (lambda x: fft.hfft(spectrum(x), norm="forward"), X),
    "ihfft": (lambda x: parts(fft.ihfft(np.sin(x))), X),
    "fft2": (lambda x: parts(fft.fftshift(fft.fft2(grid(x), (4, 3)))), X),
    "ifftn": (lambda x: parts(fft.ifftn(spectrum(x))), X),
    "rfftn": (lambda x: parts(fft.rfftn(grid(x), axes=(1, 0))), X),
    "irfft2": (lambda x: fft.irfft2(spectrum(x)), X),
    "hfftn": (lambda x: fft.hfftn(spectrum(x), (2, 5)), X),
    "dct": (lambda x: fft.dct(grid(x), axis=0), X),
    "dct: of complex numbers": (lambda x: parts(fft.dct(spectrum(x), 1)), X),
    "idct": (lambda x: fft.idct(np.sin(x), n=9, norm="ortho"), X),
    "dst": (lambda x: fft.dst(np.sin(x), 3, norm="ortho", orthogonalize=False), X),
    "dctn": (lambda x: fft.dctn(grid(x), 4), X),
    "idstn": (lambda x: fft.idstn(grid(x), 1), X),
    "fht": (lambda x: fft.fht(np.sin(x), 0.3, 0.5, bias=0.2), X),
    "ifht": (lambda x: fft.ifht(np.sin(x), 0.3, 0.5), X),
    "fftfreq": (lambda p: fft.fftfreq(5, p[0]), [0.3]),
    "rfftfreq": (lambda p: fft.rfftfreq(6, d=p[0]), [0.3]),
    "rfft: of scipy.fftpack": (lambda x: fftpack.irfft(fftpack.rfft(x) ** 2), X),
    "fft: of scipy.fftpack": (lambda x: parts(fftpack.fft(fftpack.dct(np.sin(x)))), X),
}
REFUSED = {
    "fftpack.diff": (lambda x: fftpack.diff(x), X),
}
