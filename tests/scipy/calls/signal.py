import numpy as np
from scipy import signal as s

from tests.scipy.calls import Case

TIME = np.linspace(0, 2, 32)
NOISY = np.sin(5 * TIME) + 0.3 * np.cos(23 * TIME**2)
WAVE = [1.5, 0.6, 7.0]
TAPS = [0.3, 0.2, 1.0, -0.5, 0.0]
ANGLES = np.array([0.3, 1.1, 2.5])
LOW_PASS, SECTIONS = s.butter(2, 0.3), s.butter(3, 0.3, output="sos")


def wave(p):
    return p[0] * np.exp(-p[1] * TIME) * np.sin(p[2] * TIME) + 0.2 * NOISY


def waves(p):
    return np.stack([wave(p), wave(p)[::-1] ** 2])


def joined(*arrays):
    z = np.concatenate([np.ravel(x) for x in arrays])
    return np.concatenate([z.real, z.imag])


def plant(p):
    return [p[0], 1], [1, p[1], p[2]]


def spring(p):
    return np.array([[0, 1], [-p[2], -p[1]]]), np.array([[0], [p[0]]]), np.eye(1, 2), np.zeros((1, 1))


def there_and_back(p):
    transform = s.ShortTimeFFT(s.windows.hann(24), 12, 16.0)
    return transform.istft(transform.stft(wave(p)) ** 2)


def peaks(p):
    found = s.find_peaks(wave(p), height=0, distance=2, prominence=0.05, width=1)[1]
    return joined(found["peak_heights"], found["prominences"], found["widths"])


WORKS = {
    "lfilter": Case(lambda p: s.lfilter(p[:2], p[2:], NOISY), TAPS, is_native=True),
    "lfilter: with a state": (lambda p: joined(*s.lfilter(*LOW_PASS, waves(p).T, 0, p[:2, None])), WAVE),
    "sosfilt": Case(lambda p: s.sosfilt(SECTIONS, waves(p)), WAVE, is_native=True),
    "filtfilt": Case(lambda p: s.filtfilt(p[:2], p[2:], NOISY), TAPS, is_native=True),
    "sosfiltfilt": (lambda p: s.sosfiltfilt(SECTIONS, wave(p)), WAVE),
    "lfilter_zi": (lambda p: s.lfilter_zi(p[:2], p[2:]), TAPS),
    "lfiltic": (lambda p: s.lfiltic(p[:2], [1, p[3], p[4]], p[:2], [1.0]), TAPS),
    "convolve": (lambda p: s.convolve(waves(p), np.outer(p[:2], p), "same"), WAVE),
    "correlate": (lambda p: s.correlate(wave(p), NOISY, method="fft"), WAVE),
    "fftconvolve": (lambda p: s.fftconvolve(waves(p), p[None], "valid", axes=1), WAVE),
    "oaconvolve": (lambda p: s.oaconvolve(np.tile(wave(p), 8), p), WAVE),
    "convolve2d": (lambda p: s.convolve2d(waves(p), np.outer(p[:2], p), "same", "symm"), WAVE),
    "correlate2d": (lambda p: s.correlate2d(waves(p), [[1, 2], [0, -1]], fillvalue=p[0]), WAVE),
    "deconvolve": (lambda p: joined(*s.deconvolve(wave(p)[:8], p[:2])), WAVE),
    "savgol_filter": (lambda p: s.savgol_filter(wave(p), 7, 3, deriv=1, delta=p[1]), WAVE),
    "medfilt": (lambda p: s.medfilt(waves(p), (1, 5)), WAVE),
    "medfilt2d": (lambda p: s.medfilt2d(wave(p).reshape(4, 8)), WAVE),
    "wiener": (lambda p: s.wiener(wave(p), 5), WAVE),
    "detrend": (lambda p: s.detrend(waves(p), bp=20), WAVE),
    "hilbert": (lambda p: abs(s.hilbert(wave(p))), WAVE),
    "welch": (lambda p: joined(*s.welch(waves(p), fs=p[2], nperseg=16)), WAVE),
    "periodogram": (lambda p: s.periodogram(wave(p), 10)[1], WAVE),
    "csd": (lambda p: joined(s.csd(NOISY, wave(p), nperseg=16)[1]), WAVE),
    "coherence": (lambda p: s.coherence(wave(p), NOISY, nperseg=16)[1], WAVE),
    "spectrogram": (lambda p: s.spectrogram(wave(p), nperseg=16)[2], WAVE),
    "stft": (lambda p: s.istft(s.stft(wave(p), nperseg=16)[2] ** 2)[1], WAVE),
    "ShortTimeFFT": (there_and_back, WAVE),
    "lombscargle": (lambda p: s.lombscargle(TIME**1.2, wave(p), ANGLES * p[0]), WAVE),
    "zoom_fft": (lambda p: joined(s.zoom_fft(wave(p), [0.1, 0.6], 8)), WAVE),
    "resample": (lambda p: s.resample(wave(p), 24), WAVE),
    "resample_poly": (lambda p: s.resample_poly(wave(p), 2, 3, padtype="line"), WAVE),
    "upfirdn": (lambda p: s.upfirdn(p, waves(p), 2, 3), WAVE),
    "decimate": (lambda p: s.decimate(wave(p), 2, n=2), WAVE),
    "find_peaks": (peaks, WAVE),
    "freqz": (lambda p: joined(s.freqz(p[:2], p[2:], 8)[1]), TAPS),
    "freqs": (lambda p: joined(s.freqs(*plant(p), ANGLES)[1]), WAVE),
    "sosfreqz": (lambda p: abs(s.sosfreqz(SECTIONS, p / 4)[1]), WAVE),
    "group_delay": (lambda p: s.group_delay(plant(p), ANGLES)[1], WAVE),
    "butter": (lambda p: s.butter(2, p[0], fs=10, output="sos"), [1.2]),
    "cheby1": (lambda p: joined(*s.cheby1(2, p[0], p[1])), [1.0, 0.3]),
    "bessel": (lambda p: joined(*s.bessel(2, p[0], "high")), [0.3]),
    "firwin": (lambda p: s.firwin(11, p[:2], window=("kaiser", p[2])), [0.3, 0.6, 4.0]),
    "iirnotch": (lambda p: joined(*s.iirnotch(p[0], p[1], fs=10)), [2.0, 5.0]),
    "bilinear": (lambda p: joined(*s.bilinear([p[0]], [p[1], 1], fs=p[2])), WAVE),
    "tf2zpk": (lambda p: joined(*s.tf2zpk(*plant(p))), WAVE),
    "tf2ss": (lambda p: joined(*s.tf2ss(*plant(p))), WAVE),
    "windows": (lambda p: joined(s.windows.gaussian(8, p[0]), s.windows.tukey(9, p[1])), WAVE),
    "chirp": (lambda p: s.chirp(TIME, p[0], 2, p[2] / 3, "logarithmic", p[1]), WAVE),
    "gausspulse": (lambda p: s.gausspulse(TIME - 1, p[0], p[1]), WAVE),
    "lsim": (lambda p: s.lsim(plant(p), NOISY[:5], TIME[:5] * 4)[1], WAVE),
    "step": (lambda p: s.step(s.StateSpace(*spring(p)), T=TIME[:4] * 4)[1], WAVE),
    "dlsim": (lambda p: s.dlsim(([p[0]], [1, -p[1]], 0.1), NOISY[:6])[1], WAVE),
    "bode": (lambda p: joined(*s.bode(plant(p), ANGLES)[1:]), [1.5, 2.0, 1.0]),  # at a double pole
    "cont2discrete": (lambda p: joined(*s.cont2discrete(spring(p), p[1])[:4]), WAVE),
}
REFUSED = {
    "remez": (lambda p: s.remez(7, [0, p[0], 0.4, 0.5], [1, 0]), [0.2]),
    "sepfir2d": (lambda p: s.sepfir2d(wave(p).reshape(4, 8), p, p), WAVE),
    "lsim: by an input that is all zero": (lambda u: s.lsim(([1], [1, 2]), u, TIME[:3])[1], [0, 0, 0]),
}
