import random

import numpy as np
import pytest

import feedline as fl
from support.ffmpeg import ffmpeg, make_sound, reference_sound
from support.media import CASES, cases


@pytest.mark.parametrize(("path", "expect"), cases("audio"))
def test_case(path, expect, capfd):
    if expect.get("error"):
        with pytest.raises(fl.DecodeError, match=path.name):
            fl.decode_audio(path)
        return
    sound, info = fl.decode_audio(path), fl.probe_audio(path)
    assert (info.sample_rate, info.channels) == (expect["sample_rate"], expect["channels"])
    assert (sound.shape, sound.dtype) == ((info.channels, info.samples), np.float32)
    assert 0 <= info.samples - expect["samples"] <= expect["padding"]
    assert np.abs(np.abs(sound).argmax(1) - expect["click"]).max() <= expect["click_tol"]
    tones = sound[:, : expect["samples"] // 2]
    pitches = np.abs(np.fft.rfft(tones, info.sample_rate)).argmax(1)
    np.testing.assert_allclose(pitches, expect["tones_hz"], atol=10)
    np.testing.assert_allclose(np.sqrt((tones**2).mean(1)), expect["tone_rms"], rtol=0.1)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("rate", [None, 16000, 48001])
@pytest.mark.parametrize(
    "suffix", ["wav", "flac", "mp3", "m4a", "aac", "opus", "ogg", "mka", "webm", "ts", "aiff"]
)
def test_a_window_equals_a_slice_of_the_whole(suffix, rate, tmp_path):
    path = make_sound(tmp_path / f"s.{suffix}")
    whole, info = fl.decode_audio(path, sample_rate=rate), fl.probe_audio(path)
    reference = reference_sound(path, 2, f"-ar {rate or info.sample_rate}")
    assert abs(whole.shape[1] - reference.shape[1]) <= 1
    np.testing.assert_allclose(whole[:, :-50], reference[:, : whole.shape[1] - 50], atol=2e-4)
    rng, rate = random.Random(suffix), rate or info.sample_rate
    for _ in range(8):
        first, count = rng.randrange(whole.shape[1]), rng.randrange(1, rate)
        window = fl.decode_audio(path, sample_rate=rate, start=first / rate, duration=count / rate)
        np.testing.assert_allclose(window, whole[:, first : first + count], atol=1e-5)


@pytest.mark.parametrize("suffix", ["m4a", "opus"])
def test_a_late_window_of_a_noisy_codec_is_in_its_place(suffix, tmp_path):
    path = make_sound(tmp_path / f"s.{suffix}", 40, "-ar 48000")
    whole = fl.decode_audio(path)
    assert fl.probe_audio(path).samples == whole.shape[1]
    np.testing.assert_allclose(
        fl.decode_audio(path, start=37, duration=1), whole[:, 37 * 48000 : 38 * 48000], atol=5e-3
    )


def test_real_sounds_agree_with_the_ffmpeg_command(sample_data):
    paths = [
        p
        for p in (sample_data / "public/torchcodec").iterdir()
        if p.suffix in (".wav", ".mp3") or p.name == "nasa_13013.mp4"
    ]
    assert len(paths) > 5
    for path in paths:
        sound = fl.decode_audio(path)
        reference = reference_sound(path, len(sound))
        assert abs(sound.shape[1] - reference.shape[1]) <= (1024 if path.suffix == ".mp4" else 0)
        np.testing.assert_allclose(
            sound[:, :-1024], reference[:, : sound.shape[1] - 1024], atol=1e-4
        )


def test_mixing():
    path = CASES / "audio/six_channels.wav"
    np.testing.assert_allclose(
        fl.decode_audio(path, channels=1)[0], fl.decode_audio(path).mean(0), atol=1e-6
    )
    np.testing.assert_allclose(
        fl.decode_audio(path, channels=2),
        reference_sound(path, 2, "-ac 2 -rematrix_maxval 1"),
        atol=1e-4,
    )


def test_random_windows_lie_inside(tmp_path):
    path = tmp_path / "ramp.flac"
    ffmpeg("-f lavfi -i aevalsrc=n/32768:s=8000 -t 3 -sample_fmt s16 {out}", out=path)
    windows = fl.submit(
        [fl.Audio(path, start="random", duration=1, seed=s) for s in range(200)]
    ).result()
    starts = np.rint(windows[:, 0, :1] * 32768)
    np.testing.assert_array_equal(np.rint(windows[:, 0] * 32768), starts + np.arange(8000))
    assert starts.min() < 500 and starts.max() > 15500


def test_batches_are_padded_and_have_lengths(tmp_path):
    paths = [make_sound(tmp_path / f"{seconds}.wav", seconds) for seconds in (1, 2)]
    (((sound, lengths), labels),) = fl.Pipeline(
        [(fl.Audio(p), i) for i, p in enumerate(paths)]
    ).batch(2)
    assert (sound.shape, lengths.tolist(), labels.tolist()) == (
        (2, 2, 88200),
        [44100, 88200],
        [0, 1],
    )
    np.testing.assert_array_equal(sound[0], np.pad(fl.decode_audio(paths[0]), ((0, 0), (0, 44100))))
    sound, lengths = fl.submit([fl.Audio(p, duration=1.5, lengths=True) for p in paths]).result()
    assert (sound.shape, lengths.tolist()) == ((2, 2, 66150), [44100, 66150])
    with pytest.raises(IndexError, match="lasts 1"):
        fl.decode_audio(paths[0], start=1)


@pytest.mark.parametrize("suffix", ["wav", "flac", "mp3", "m4a", "ogg", "opus", "mka"])
def test_a_cut_file_is_refused(suffix, tmp_path):
    data = make_sound(tmp_path / f"s.{suffix}").read_bytes()
    with pytest.raises(fl.DecodeError):
        fl.decode_audio(data[: len(data) * 2 // 3])


def test_any_changed_bit_in_flac_sound_is_refused(tmp_path):
    data, rng = make_sound(tmp_path / "s.flac").read_bytes(), random.Random(0)
    for _ in range(60):
        changed = bytearray(data)
        changed[rng.randrange(len(data) // 2, len(data))] ^= 1 << rng.randrange(8)
        with pytest.raises(fl.DecodeError):
            fl.decode_audio(changed)


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
@pytest.mark.parametrize("delay", [0, 0.4])
def test_a_clips_sound_is_aligned_with_its_frames(suffix, delay, tmp_path):
    path = tmp_path / f"flash.{suffix}"
    flash = "color=s=32x32:r=25:d=2,geq=lum=255*eq(N\\\\,30):cb=128:cr=128"
    click = f"aevalsrc=eq(n\\\\,{round((1.2 - delay) * 16000)}):s=16000:d=1.5"
    ffmpeg(
        f"-f lavfi -i {flash} -itsoffset {delay} -f lavfi -i {click} -c:v libx264 -c:a aac {{out}}",
        out=path,
    )
    for start in (0.2, 1.0):
        clip = fl.decode_video(
            path, frames=14, stride=1 if start == 1 else 5, start=start, audio=True
        )
        assert clip["video"].mean((1, 2, 3)).argmax() == 5
        assert abs(np.abs(clip["audio"]).argmax() - (1.2 - start) * 16000) <= 16
