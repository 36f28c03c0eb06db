"""The codecs of cameras, editors, telephones and old datasets, which every build must read."""

import numpy as np
import pytest

import feedline as fl
from support.ffmpeg import make_sound, make_video, reference_frames, reference_sound
from support.media import difference

VIDEO = {
    "dnxhr.mov": "-c:v dnxhd -profile:v dnxhr_sq -pix_fmt yuv422p",
    "dnxhr.mxf": "-c:v dnxhd -profile:v dnxhr_lb -pix_fmt yuv422p",
    "quicktime_rle.mov": "-c:v qtrle -pix_fmt rgb24",
    "quicktime_video.mov": "-c:v rpza -pix_fmt rgb555le",
    "png.mov": "-c:v png -pix_fmt rgb24",
    "ut_video.avi": "-c:v utvideo",
    "magicyuv.avi": "-c:v magicyuv",
    "ffvhuff.avi": "-c:v ffvhuff",
    "video_1.avi": "-c:v msvideo1 -pix_fmt rgb555le",
    "capture.avi": "-c:v zmbv -pix_fmt bgr0",
    "screen.flv": "-c:v flashsv -pix_fmt bgr24",
}
TELEPHONE = "-ar 8000 -ac 1"
AUDIO = {
    "gsm.wav": f"{TELEPHONE} -c:a libgsm_ms",
    "gsm.mov": f"{TELEPHONE} -c:a libgsm",
    "g726.wav": f"{TELEPHONE} -c:a g726",
    "g722.wav": "-ar 16000 -ac 1 -c:a g722",
    "yamaha.wav": "-c:a adpcm_yamaha",
    "ima4.mov": "-c:a adpcm_ima_qt",
    "nellymoser.flv": "-ac 1 -c:a nellymoser",
    "tta.mka": "-c:a tta",
    "dts.mka": "-c:a dca -strict -2",
    "truehd.mka": "-c:a truehd -strict -2",
}


@pytest.mark.parametrize("name", VIDEO)
def test_video(tmp_path, name):
    path = make_video(tmp_path / name, VIDEO[name], frames=6, size="256x128")
    whole = fl.decode_video(path)
    assert whole.shape == (6, 128, 256, 3)
    assert difference(whole, reference_frames(path, whole.shape)).max() <= 2
    np.testing.assert_array_equal(fl.VideoReader(path)[4], whole[4])


@pytest.mark.parametrize("name", AUDIO)
def test_audio(tmp_path, name):
    path = make_sound(tmp_path / name, 1, AUDIO[name])
    whole, rate = fl.decode_audio(path), fl.probe_audio(path).sample_rate
    np.testing.assert_allclose(whole, reference_sound(path, len(whole)), atol=1e-4)
    window = fl.decode_audio(path, start=0.5, duration=0.25)
    np.testing.assert_allclose(window, whole[:, rate // 2 :][:, : rate // 4], atol=1e-4)
