"""Files as people have them: tagged, joined, with gaps, and in older formats."""

import io
import re
import struct
import types

import numpy as np
import pytest

import feedline as fl
from support.ffmpeg import ffmpeg, make_sound, make_video, reference_frames, reference_sound
from support.media import REPORTED, difference, encode, picture

ID3V1 = b"TAG" + b"title".ljust(125, b"\0")


def id3v2(body, footer=False):
    rest = bytes([4, 0, 0x10 * footer, *(len(body) >> shift & 127 for shift in (21, 14, 7, 0))])
    return b"ID3" + rest + body + (b"3DI" + rest) * footer


def ape(body):
    def edge(flags):
        return b"APETAGEX" + struct.pack("<4I8x", 2000, len(body) + 32, 1, flags)

    return edge(0xA0000000) + body + edge(0x80000000)


def assert_windows_are_slices(source):
    whole, info = fl.decode_audio(source), fl.probe_audio(source)
    assert info.samples == whole.shape[1]
    for first in np.linspace(0, info.samples - 10, 9).astype(int).tolist():
        window = fl.decode_audio(source, start=first / info.sample_rate, duration=0.25)
        np.testing.assert_allclose(window, whole[:, first:][:, : info.sample_rate // 4], atol=1e-5)
    return whole


@pytest.mark.parametrize(
    "name",
    ["sphere.wav", "voice_note.amr", "joined.mp3", "id3v1_after.flac", "size_counts_header.wav"],
)
def test_reported_audio(name):
    whole = assert_windows_are_slices(REPORTED / name)
    np.testing.assert_allclose(whole, reference_sound(REPORTED / name, len(whole)), atol=1e-4)


@pytest.mark.parametrize("name", ["animated.gif", "mpeg2.mxf"])
def test_reported_video(name):
    whole = fl.decode_video(REPORTED / name)
    assert difference(whole, reference_frames(REPORTED / name, whole.shape)).max() <= 2
    assert fl.probe_video(REPORTED / name).duration == pytest.approx(1.2)


COVER = encode(picture(60, 60)) + np.random.default_rng(0).bytes(20000)
TAGS = {
    "id3v1": ID3V1,
    "id3v2": id3v2(COVER, footer=True),
    "ape": ape(COVER),
    "several": ape(b"text") + b"LYRICSBEGIN000011LYRICS200" + b"TAG+".ljust(227) + ID3V1,
}


@pytest.mark.parametrize("tag", TAGS)
@pytest.mark.parametrize("options", ["-f flac", "-f mp3", "-f mp3 -write_xing 0 -id3v2_version 0"])
def test_tags_change_nothing(options, tag, tmp_path):
    clean = make_sound(tmp_path / "s", 3, options).read_bytes()
    for data in (clean + TAGS[tag], id3v2(bytes(300)) + clean + TAGS[tag]):
        np.testing.assert_array_equal(assert_windows_are_slices(data), fl.decode_audio(clean))


@pytest.mark.parametrize("between", [ID3V1, ID3V1 + id3v2(bytes(900)), ape(b"x" * 70)], ids=len)
def test_tags_between_mp3_frames_change_nothing(between, tmp_path):
    bare = make_sound(tmp_path / "s.mp3", 3, "-write_xing 0 -id3v2_version 0").read_bytes()
    np.testing.assert_array_equal(
        assert_windows_are_slices(bare + between + bare), fl.decode_audio(bare + bare)
    )


def test_mp3s_with_cover_art_are_joined_whole(tmp_path):
    part = id3v2(COVER) + make_sound(tmp_path / "s.mp3", 3, "-id3v2_version 0").read_bytes()
    whole, one = assert_windows_are_slices(part * 3), fl.decode_audio(part)
    assert 0 <= whole.shape[1] - 3 * one.shape[1] < 3 * 3 * 1152  # the parts' delays and padding
    np.testing.assert_allclose(whole[:, : one.shape[1]], one, atol=1e-5)


def test_junk_inside_an_mp3_is_damage(tmp_path):
    data = make_sound(tmp_path / "s.mp3", 3).read_bytes()
    with pytest.raises(fl.DecodeError, match="damaged"):
        fl.decode_audio(data[:20000] + b"junk" * 300 + data[20000:])


@pytest.mark.parametrize("missing", [2, 8, 44, 78, 9000])
def test_a_wav_that_lacks_even_a_headers_length_is_refused(missing, tmp_path):
    data = make_sound(tmp_path / "s.wav", 1).read_bytes()
    with pytest.raises(fl.DecodeError, match="truncated"):
        fl.decode_audio(data[:-missing])


def test_cut_files_of_the_other_formats_are_refused(tmp_path):
    sounds = [REPORTED / "sphere.wav", make_sound(tmp_path / "s.wv")]
    for data in [path.read_bytes() for path in sounds]:
        with pytest.raises(fl.DecodeError):
            fl.decode_audio(data[: len(data) * 2 // 3])
    flac = (REPORTED / "id3v1_after.flac").read_bytes()
    with pytest.raises(fl.DecodeError):
        fl.decode_audio(flac[:15000] + flac[-128:])
    videos = [REPORTED / "animated.gif", REPORTED / "mpeg2.mxf", make_video(tmp_path / "v.y4m", "")]
    for data in [path.read_bytes() for path in videos]:
        for read in (fl.decode_video, lambda cut: list(fl.read_video(cut))):
            with pytest.raises(fl.DecodeError):
                read(data[: len(data) * 2 // 3 + 7])


def test_a_gif_with_all_its_frames_is_whole():
    data = (REPORTED / "animated.gif").read_bytes()
    comments = [data[:-1] + end for end in (b"!\xfe\x50a cut comment", b"!\xfe\2ab\0;")]
    for changed in (data[:-1], data[:-2], data + b"\n", data + data, *comments):
        np.testing.assert_array_equal(fl.decode_video(changed), fl.decode_video(data))
    # Wherever the last frame is cut, even between two of its blocks.
    last_frame = data.rindex(b"!\xf9\4")
    for size in {*range(last_frame + 1, len(data) - 4)} - {last_frame + 8}:
        with pytest.raises(fl.DecodeError, match="truncated"):
            fl.decode_video(data[:size])


@pytest.mark.parametrize("stray", [b"\0", b"\r\n", b"\0" * 21, b"note, with; marks!"], ids=len)
def test_stray_bytes_in_a_gif_lose_no_frame(stray):
    data = (REPORTED / "animated.gif").read_bytes()
    frames, places = (
        fl.decode_video(data),
        [found.start() for found in re.finditer(b"!\xf9\4", data)],
    )
    assert len(places) == len(frames)
    for at in (places[0], places[5], places[5] + 8, places[-1], len(data) - 1):
        changed = data[:at] + stray + data[at:]
        np.testing.assert_array_equal(fl.decode_video(changed), frames)
        np.testing.assert_array_equal(fl.decode_video(changed, indices=[-1, 6]), frames[[-1, 6]])
        assert sum(len(chunk.frames) for chunk in fl.read_video(changed)) == len(frames)


def test_a_gif_that_may_have_lost_frames_is_refused():
    data = (REPORTED / "animated.gif").read_bytes()
    places = [found.start() for found in re.finditer(b"!\xf9\4", data)]
    at = places[5]
    for end in (places[6], len(data)):
        with pytest.raises(fl.DecodeError, match=f"{end - at} bytes from offset {at}"):
            fl.decode_video(data[:at] + bytes(end - at) + data[end:])
    with pytest.raises(fl.DecodeError):
        fl.decode_video(data[:at] + b"x" * 19 + data[at + 19 :])
    assert len(fl.decode_video(data[:at] + b";" + data[at:])) == len(places)


@pytest.mark.parametrize("most", [3, 1 << 20])
@pytest.mark.parametrize("repeats", [1, 12], ids=["short", "longer than FFmpeg's buffer"])
def test_a_streamed_gif_is_read_as_its_file_is(most, repeats):
    def frames_of(data):
        file = io.BytesIO(data)
        stream = types.SimpleNamespace(read=lambda size: file.read(min(size, most)))
        return np.concatenate([chunk.frames for chunk in fl.read_video(stream)])

    data = (REPORTED / "animated.gif").read_bytes()
    first = data.index(b"!\xf9\4")
    data = data[:first] + data[first:-1] * repeats + b";"
    at = data.rindex(b"!\xf9\4")
    for changed in (data, data[:at] + b"\0" + data[at:], data[:-1] + b"!\xfe\2ab\0;"):
        np.testing.assert_array_equal(frames_of(changed), fl.decode_video(data))
    with pytest.raises(fl.DecodeError, match="truncated"):
        frames_of(data[: at + 100])


def test_the_reported_clips_get_the_audio_of_their_moment():
    audio = fl.decode_video(REPORTED / "sound_gap.mp4", frames=4, start=3.3, audio=True)["audio"]
    assert np.abs(np.fft.rfft(audio[0], 16000)).argmax() == pytest.approx(1388, abs=20)
    joined = fl.decode_video(REPORTED / "joined_by_copy.mp4", indices=range(80, 90), audio=True)
    assert np.argmax(np.abs(joined["audio"][0]) > 0.1) / 44100 == pytest.approx(0.5, abs=0.01)


CODECS = {
    "aac.mp4": "aac",
    "aac.mkv": "aac",
    "aac.ts": "aac",
    "mp3.mkv": "libmp3lame",
    "opus.mkv": "libopus",
    "opus.mp4": "libopus",
    "vorbis.mkv": "libvorbis",
    "pcm.mkv": "pcm_s16le",
}


def flashes_and_clicks(path, codec, seconds, audio_filter="anull", video="libx264"):
    """Each second, the screen flashes at frame 10 and a click is heard."""
    flashes = f"color=s=32x32:r=25:d={seconds},geq=lum=255*eq(mod(N\\\\,25)\\\\,10):cb=128:cr=128"
    clicks = f"aevalsrc=eq(mod(n\\\\,48000)\\\\,19200):s=48000:d={seconds}"
    ffmpeg(
        f"-f lavfi -i {flashes} -f lavfi -i {clicks} -af {audio_filter} -c:v {video} -c:a {codec} "
        "{out}",
        out=path,
    )
    return path


def click_delays(path):
    """Return, for each flash, how many seconds later the click comes, or None for silence."""
    delays = []
    for flash in np.flatnonzero(fl.decode_video(path).mean((1, 2, 3)) > 128):
        clip = fl.decode_video(path, indices=range(flash - 5, flash + 5), audio=True)
        audio = np.abs(clip["audio"][0])
        delays.append(audio.argmax() / 48000 - 0.2 if audio.max() > 0.01 else None)
    return delays


@pytest.mark.parametrize("name", CODECS)
def test_audio_after_a_gap_is_in_its_place(name, tmp_path):
    gap = r'"aselect=not(between(t\,1.1\,2.9))"'
    path = flashes_and_clicks(tmp_path / name, CODECS[name], 5, gap)
    assert click_delays(path) == pytest.approx([0, None, None, 0, 0], abs=0.008)
    whole = assert_windows_are_slices(path)
    assert whole.shape[1] / 48000 == pytest.approx(5, abs=0.06)
    assert not whole[:, 60000:130000].any()


@pytest.mark.parametrize("name", CODECS)
def test_audio_keeps_its_place_through_joins(name, tmp_path):
    part = flashes_and_clicks(tmp_path / name, CODECS[name], 1)
    (tmp_path / "list").write_text(f"file '{part}'\n" * 8)
    ffmpeg(
        "-f concat -safe 0 -i {parts} -c copy {out}",
        parts=tmp_path / "list",
        out=(path := tmp_path / f"joined-{name}"),
    )
    # FFmpeg's muxer itself sets Opus in Matroska off by its delay, at each copy.
    first, *later = click_delays(path)
    assert abs(first) < (0.015 if name == "opus.mkv" else 0.002)
    assert later == pytest.approx([first] * 7, abs=0.011 if name == "opus.mkv" else 0.002)
    assert_windows_are_slices(path)


def test_audio_keeps_its_place_where_the_clock_starts_again(tmp_path):
    parts = [flashes_and_clicks(tmp_path / f"{n}.ts", "aac", n).read_bytes() for n in (2, 1, 3)]
    (path := tmp_path / "joined.ts").write_bytes(b"".join(parts))
    assert click_delays(path) == pytest.approx([0] * 6, abs=0.002)


def test_audio_in_wmv_keeps_its_place(tmp_path):
    gap = r'"aselect=not(between(t\,1.1\,2.9))"'
    path = flashes_and_clicks(tmp_path / "gap.wmv", "wmav2", 5, gap, video="wmv2")
    assert click_delays(path) == pytest.approx([0, None, None, 0, 0], abs=0.008)
    part = flashes_and_clicks(tmp_path / "part.wmv", "wmav2", 1, video="wmv2")
    (tmp_path / "list").write_text(f"file '{part}'\n" * 6)
    ffmpeg("-f concat -safe 0 -i {parts} -c copy {out}", parts=tmp_path / "list", out=path)
    assert click_delays(path) == pytest.approx([0] * 6, abs=0.003)


@pytest.mark.parametrize("rate", [8000, 22050, 44100])
def test_the_rounded_timestamps_of_wma_move_nothing(rate, tmp_path):
    path = make_sound(tmp_path / "s.wma", 20, f"-ar {rate}")
    np.testing.assert_allclose(fl.decode_audio(path), reference_sound(path, 2), atol=1e-4)


@pytest.mark.parametrize("video", ["mpeg1video", "mpeg2video -bf 2", "libx264"])
def test_audio_keeps_its_place_where_few_frames_have_timestamps(video, tmp_path):
    path = flashes_and_clicks(tmp_path / "v.mpg", "mp2", 2, video=video)
    assert click_delays(path) == pytest.approx([0] * 2, abs=0.002)
    path.write_bytes(path.read_bytes() * 3)
    assert click_delays(path) == pytest.approx([0] * 6, abs=0.002)


@pytest.mark.parametrize("video", ["mpeg4 -bf 2", "mpeg2video -bf 2", "libx264"])
def test_b_frames_in_avi_do_not_move_the_audio(video, tmp_path):
    path = flashes_and_clicks(tmp_path / "v.avi", "pcm_s16le", 2, video=video)
    assert click_delays(path) == pytest.approx([0] * 2, abs=0.002)


def test_joined_streams_whose_clocks_interleave_are_played_in_turn(tmp_path):
    first = flashes_and_clicks(tmp_path / "a.ts", "aac", 2)
    ffmpeg("-i {a} -c copy -output_ts_offset 0.1 {b}", a=first, b=tmp_path / "b.ts")
    (path := tmp_path / "joined.ts").write_bytes(
        first.read_bytes() + (tmp_path / "b.ts").read_bytes()
    )
    np.testing.assert_allclose(fl.probe_video(path).timestamps, np.arange(100) / 25)
    assert click_delays(path) == pytest.approx([0] * 4, abs=0.002)


def test_short_or_far_apart_transport_streams_are_played_one_after_another(tmp_path):
    short = make_sound(tmp_path / "a.ts", 0.4, "-c:a aac").read_bytes()
    late = make_sound(tmp_path / "b.ts", 0.4, "-c:a aac -output_ts_offset 40000").read_bytes()
    one = fl.probe_audio(short).samples
    assert assert_windows_are_slices(short * 5).shape[1] == 5 * one
    assert assert_windows_are_slices(short + late).shape[1] == 2 * one
    assert fl.probe_audio(late).start_time == pytest.approx(40001.4, abs=0.03)


def test_a_clip_in_a_long_gap_is_silent(tmp_path):
    path = flashes_and_clicks(tmp_path / "v.ts", "aac", 36, r'"aselect=not(between(t\,1\,33.5))"')
    assert click_delays(path) == pytest.approx([0, *[None] * 33, 0, 0], abs=0.002)


def test_joined_flac_and_bytes_after_sphere(tmp_path):
    data = make_sound(tmp_path / "s.flac", 2).read_bytes()
    np.testing.assert_array_equal(
        assert_windows_are_slices(data * 3), np.tile(fl.decode_audio(data), 3)
    )
    sphere = (REPORTED / "sphere.wav").read_bytes()
    np.testing.assert_array_equal(fl.decode_audio(sphere + bytes(400)), fl.decode_audio(sphere))


def test_timestamps_that_jitter_cut_nothing(tmp_path):
    even = make_sound(tmp_path / "even.mka", options="-c:a libopus")
    ffmpeg(
        "-i {even} -c copy -bsf:a setts=ts=TS+9*sin(N*N) {out}",
        even=even,
        out=(path := tmp_path / "live.mka"),
    )
    np.testing.assert_array_equal(fl.decode_audio(path), fl.decode_audio(even))


@pytest.mark.parametrize("suffix", ["ogg", "opus"])
def test_chained_ogg(suffix, tmp_path):
    data = b"".join(make_sound(tmp_path / f"{n}.{suffix}", n).read_bytes() for n in (3, 2))
    rate = fl.probe_audio(data).sample_rate
    assert assert_windows_are_slices(data).shape[1] == 5 * rate


def test_the_start_time_is_the_containers(tmp_path):
    assert fl.probe_video(make_video(tmp_path / "v.mp4", "")).start_time == 0
    late = make_video(tmp_path / "v.mkv", "-output_ts_offset 7.5")
    info = fl.probe_video(late)
    assert (info.start_time, info.timestamps[0]) == (7.5, 0)
