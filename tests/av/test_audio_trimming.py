"""Encoder delay and padding: exactly the encoded samples are decoded, with any FFmpeg version."""

import io
import struct

import numpy as np
import pytest

import feedline as fl
from feedline import _native
from support.ffmpeg import ffmpeg

OPUS_RATE = 48000
SILK_OPTIONS = "-c:a libopus -b:a 12k -application voip"
CHAIN_OPTIONS = {
    "vorbis": "-c:a libvorbis",
    "opus": "-c:a libopus",
    "silk": SILK_OPTIONS,
    "flac": "-c:a flac",
}


def encode_chirp(path, options, seconds, rate=OPUS_RATE):
    source = f"aevalsrc=0.5*sin(2*PI*(300*t+40*t*t)):s={rate}"
    trim = f"atrim=end_sample={round(seconds * rate)}"
    ffmpeg(f"-f lavfi -i {source},{trim} {options} {{out}}", out=path)
    return path


def assert_equals_chirp(audio, seconds, rate=OPUS_RATE, max_lag=0):
    times = np.arange(round(seconds * rate)) / rate
    expected = 0.5 * np.sin(2 * np.pi * (300 * times + 40 * times**2))
    assert audio.shape == (1, len(expected))
    spectrum = np.fft.rfft(audio[0]) * np.fft.rfft(expected).conj()
    lag = np.fft.irfft(spectrum, len(expected)).argmax()
    assert min(lag, len(expected) - lag) <= max_lag
    # Misplaced padding shifts only the end, which the correlation does not detect.
    assert np.std((audio[0] - expected)[-600:-100]) < 0.15


def assert_reads_equal(data, expected, boundaries=()):
    """Check the probe, full decodes, and windows that include those around `boundaries`."""
    info = fl.probe_audio(data)
    sample_count, rate = expected.shape[1], info.sample_rate
    assert info.samples == sample_count
    for source in (data, io.BytesIO(data)):
        np.testing.assert_array_equal(fl.decode_audio(source), expected)
    starts = [0, 1, sample_count // 2, sample_count - 700, sample_count - 1]
    starts += [boundary + offset for boundary in boundaries for offset in (-300, 0, 1, 2000)]
    for start in starts:
        window = fl.decode_audio(data, start=start / rate, duration=1000 / rate)
        np.testing.assert_allclose(window, expected[:, start : start + 1000], atol=1e-5)


@pytest.mark.parametrize("input_rate", [8000, 12000, 16000, 24000, 48000])
@pytest.mark.parametrize("suffix", ["webm", "mkv", "ogg", "mp4"])
def test_opus_is_exact_for_every_input_rate(suffix, input_rate, tmp_path):
    seconds = 0.50325  # not a multiple of the edit list's millisecond
    path = encode_chirp(tmp_path / f"chirp.{suffix}", "-c:a libopus", seconds, input_rate)
    audio = fl.decode_audio(path)
    assert_equals_chirp(audio, seconds, max_lag=1)
    assert_reads_equal(path.read_bytes(), audio)


@pytest.mark.parametrize("suffix", ["webm", "ogg", "mp4"])
@pytest.mark.parametrize("seconds", [0.5, 0.51325], ids=["long_padding", "short_padding"])
def test_silk_padding_is_removed_after_the_decoder_is_drained(suffix, seconds, tmp_path):
    path = encode_chirp(tmp_path / f"chirp.{suffix}", SILK_OPTIONS, seconds, 16000)
    audio = fl.decode_audio(path)
    assert_equals_chirp(audio, seconds, max_lag=6)
    assert_reads_equal(path.read_bytes(), audio)


@pytest.mark.parametrize(
    "options",
    [
        "-f webm -frame_duration 2.5",
        "-f mp4 -frame_duration 2.5",
        "-f mp4 -use_editlist 0",
        "-f mp4 -frag_duration 100000 -movflags empty_moov",
        "-f mp4 -frag_duration 100000 -movflags dash+global_sidx",
    ],
)
def test_opus_is_exact_for_other_muxer_options(options, tmp_path):
    path = encode_chirp(tmp_path / "chirp", f"-c:a libopus {options}", 0.50325, 16000)
    assert_equals_chirp(fl.decode_audio(path), 0.50325, max_lag=1)


@pytest.mark.parametrize("input_rate", [8000, 16000, 48000])
@pytest.mark.parametrize("suffix", ["mkv", "mp4"])
def test_opus_clip_is_aligned_with_the_container_clock(suffix, input_rate, tmp_path):
    path = tmp_path / f"click.{suffix}"
    click = f"aevalsrc=eq(n\\\\,{input_rate // 2}):s={input_rate}:d=1"
    ffmpeg(f"-f lavfi -i color=s=32x32:r=25:d=1 -f lavfi -i {click} -c:a libopus {{out}}", out=path)
    assert np.abs(fl.decode_audio(path)).argmax() == pytest.approx(OPUS_RATE // 2, abs=1)
    audio_offset = fl.probe_audio(path).start_time - fl.probe_video(path).start_time
    # In Matroska, FFmpeg 5.1's muxer stamps the audio early by CodecDelay, 312 samples at 48 kHz.
    expected_offset = -312 * input_rate / OPUS_RATE**2 if suffix == "mkv" else 0
    assert audio_offset == pytest.approx(expected_offset, abs=0.001)
    clip = fl.decode_video(path, indices=range(10, 15), audio=True)
    assert np.abs(clip["audio"]).argmax() == pytest.approx((0.1 + audio_offset) * OPUS_RATE, abs=1)


def insert_codec_delay(data, nanoseconds):
    """Replace TrackUID with CodecDelay, which FFmpeg 5.1 writes only for Opus."""
    offset = data.index(b"\x73\xc5\x88")
    return data[:offset] + b"\x56\xaa\x88" + nanoseconds.to_bytes(8) + data[offset + 11 :]


@pytest.mark.parametrize(
    ("codec", "delay_count"), [("aac", 1024), ("libmp3lame", 1105), ("ac3", 256), ("mp2", 481)]
)
def test_matroska_codec_delay_is_removed(codec, delay_count, tmp_path):
    data = encode_chirp(tmp_path / "chirp.mka", f"-c:a {codec} -write_crc32 0", 0.5).read_bytes()
    delayed = insert_codec_delay(data, round(delay_count * 1e9 / OPUS_RATE))
    assert_reads_equal(delayed, fl.decode_audio(data)[:, delay_count:])
    assert fl.probe_audio(delayed).start_time == 0


def test_matroska_codec_delay_does_not_override_the_vorbis_decoder(tmp_path):
    data = encode_chirp(tmp_path / "chirp.mka", "-c:a libvorbis -write_crc32 0", 0.5).read_bytes()
    assert_reads_equal(insert_codec_delay(data, 1_000_000), fl.decode_audio(data))


@pytest.mark.parametrize("codec", ["ac3", "eac3"])
def test_matroska_discard_padding_applies_to_the_last_ac3_frame(codec, tmp_path):
    options = f"-c:a {codec} -b:a 96k -live 1"
    data = encode_chirp(tmp_path / "chirp.mka", options, 0.5).read_bytes()

    def make_element(element_id, body):
        return element_id + (1 << 56 | len(body)).to_bytes(8) + body

    def append_frame(padding_nanoseconds):
        """Repeat the last of the 16 frames, of 384 bytes and 32 ms, in a new cluster."""
        block = make_element(b"\xa1", b"\x81\0\0\0" + data[-384:])
        padding = make_element(b"\x75\xa2", padding_nanoseconds.to_bytes(4))
        timestamp = make_element(b"\xe7", (16 * 32).to_bytes(2))
        group = make_element(b"\xa0", block + padding)
        return data + make_element(b"\x1f\x43\xb6\x75", timestamp + group)

    assert_reads_equal(append_frame(10_000_000), fl.decode_audio(append_frame(0))[:, :-480])


@pytest.mark.parametrize(("codec", "priming_count"), [("alac", 0), ("libmp3lame", 1105)])
def test_caf_priming_and_remainder_are_removed_once(codec, priming_count, tmp_path):
    data = encode_chirp(tmp_path / "chirp.caf", f"-c:a {codec}", 0.5).read_bytes()
    valid_count, frame_size = OPUS_RATE // 2, 4096 if codec == "alac" else 1152
    counts_offset = data.rindex(b"pakt") + 20
    (packet_count,) = struct.unpack_from(">q", data, counts_offset - 8)
    remainder_count = packet_count * frame_size - priming_count - valid_count
    assert 0 < remainder_count < frame_size
    patched = bytearray(data)
    struct.pack_into(">qii", patched, counts_offset, valid_count, priming_count, remainder_count)
    assert_reads_equal(bytes(patched), fl.decode_audio(data)[:, priming_count:][:, :valid_count])
    assert fl.probe_audio(patched).start_time == 0


def test_single_page_vorbis_starts_at_zero(tmp_path):
    path = encode_chirp(tmp_path / "chirp.ogg", "-c:a libvorbis", 0.3)
    assert_equals_chirp(fl.decode_audio(path), 0.3)
    assert fl.probe_audio(path).start_time == 0


@pytest.mark.parametrize("codec", CHAIN_OPTIONS)
def test_ogg_start_offset_adds_no_silence(codec, tmp_path):
    path = encode_chirp(tmp_path / "chirp.ogg", f"{CHAIN_OPTIONS[codec]} -output_ts_offset 9", 2.5)
    info = fl.probe_audio(path)
    assert (info.samples, info.start_time) == (2.5 * OPUS_RATE, 9)


def assert_chain_equals_links(links):
    link_audio = [fl.decode_audio(link) for link in links]
    boundaries = np.cumsum([audio.shape[1] for audio in link_audio[:-1]]).tolist()
    assert_reads_equal(b"".join(links), np.concatenate(link_audio, axis=1), boundaries)


@pytest.mark.parametrize("codec", CHAIN_OPTIONS)
def test_ogg_chain_equals_its_links(codec, tmp_path):
    links = []
    # The links differ in page count and start time, and for Vorbis in codebooks.
    for seconds, options in [(2.013, ""), (0.1, ""), (1.5, "-output_ts_offset 9")]:
        quality = f"-q:a {3 * len(links)}" if codec == "vorbis" else ""
        path = encode_chirp(
            tmp_path / "link.ogg", f"{CHAIN_OPTIONS[codec]} {options} {quality}", seconds
        )
        assert fl.probe_audio(path).samples == round(seconds * OPUS_RATE)
        links.append(path.read_bytes())
    # A repeated link has the same serial number.
    for link_indices in [(0, 2), (0, 1, 2), (1, 2, 0), (0, 0), (1, 1, 1)]:
        assert_chain_equals_links([links[index] for index in link_indices])


@pytest.mark.parametrize("codec", CHAIN_OPTIONS)
def test_late_window_of_ogg_chain_skips_earlier_links(codec, tmp_path):
    link = encode_chirp(tmp_path / "link.ogg", CHAIN_OPTIONS[codec], 4.013).read_bytes()
    link_audio, chain = fl.decode_audio(link), link * 10
    assert fl.probe_audio(chain).samples == 10 * link_audio.shape[1]
    for link_index, offset in [(8, 0), (8, 100_000), (9, link_audio.shape[1] - 500)]:
        start = (link_index * link_audio.shape[1] + offset) / OPUS_RATE
        window = fl.decode_audio(chain, start=start, duration=0.1)
        # Opus substitutes different noise after a seek.
        np.testing.assert_allclose(window, link_audio[:, offset : offset + 4800], atol=5e-3)


@pytest.mark.parametrize("codec", ["vorbis", "opus", "flac"])
def test_ogg_chain_is_mixed_to_the_first_channel_count(codec, tmp_path):
    stereo, mono = (
        encode_chirp(tmp_path / "link.ogg", f"{CHAIN_OPTIONS[codec]} -ac {count}", 0.3).read_bytes()
        for count in (2, 1)
    )
    expected = np.hstack([fl.decode_audio(link, channels=2) for link in (stereo, mono)])
    assert_reads_equal(stereo + mono, expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-c:a libvorbis -ar 16000", "sample rate changes from 48000 to 16000"),
        ("-c:a libopus", "codec changes from vorbis to opus"),
    ],
)
def test_incompatible_ogg_link_raises(options, message, tmp_path):
    first = encode_chirp(tmp_path / "first.ogg", "-c:a libvorbis", 0.5).read_bytes()
    chain = first + encode_chirp(tmp_path / "second.ogg", options, 0.5).read_bytes()
    with pytest.raises(fl.DecodeError, match=message):
        fl.decode_audio(chain)
    np.testing.assert_array_equal(
        fl.decode_audio(chain, duration=0.25), fl.decode_audio(first, duration=0.25)
    )


def test_ogg_link_without_audio_packets_is_skipped(tmp_path):
    link = encode_chirp(tmp_path / "link.ogg", "-c:a libopus", 0.3).read_bytes()
    headers, audio = link[: link.rindex(b"OggS")], fl.decode_audio(link)
    assert_reads_equal(link + headers + link, np.tile(audio, 2))


def store_version_1_index(cache_directory, data, record):
    format_version, codec_version = _native.get_ffmpeg_library_versions()
    identity = _native.checksum(data, b"").hex()
    key = f"media-index-1 {identity} 1 -1 0 {format_version >> 8} {codec_version >> 8}".encode()
    name = _native.checksum(key, b"").hex()
    path = cache_directory / "v1" / name[:2] / name[2:]
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(b"feedline-cache-1" + _native.checksum(key, record) + record)


@pytest.mark.parametrize(
    ("options", "link_count", "is_reused"),
    [
        ("-f ogg -c:a libvorbis", 1, True),
        ("-f ogg -c:a flac", 1, True),
        ("-f matroska -c:a flac", 1, True),
        ("-f webm -c:a libopus", 1, False),
        ("-f caf -c:a alac", 1, False),
        ("-f ogg -c:a libvorbis", 2, False),
        ("-f ogg -c:a flac", 2, False),
    ],
)
def test_version_1_index_is_reused_only_if_unaffected(options, link_count, is_reused, tmp_path):
    data = encode_chirp(tmp_path / "chirp", options, 20, 8000).read_bytes() * link_count
    cache_directory = tmp_path / "cache"
    fl.set_cache(cache_directory)
    info = fl.probe_audio(data)
    assert info.samples == 20 * link_count * info.sample_rate
    (entry,) = cache_directory.glob("v1/*/*")
    record = entry.read_bytes()[32:]
    entry.unlink()
    # The stored length, which follows the limit, is made wrong to show whether the entry is used.
    record = record.replace(
        struct.pack("<2q", 2**63 - 1, info.samples),
        struct.pack("<2q", 2**63 - 1, info.samples + 576),
    )
    if link_count > 1 and "flac" in options:
        # Version 1 has no new extradata (side data type 0) at a FLAC link.
        extradata = struct.pack("<BQ", 0, 34)
        assert record.count(extradata + data[45:49]) == 1
        record = record.replace(extradata + data[45:49], b"\1" + extradata[1:] + data[45:49])
    store_version_1_index(cache_directory, data, record)
    fl.set_index_memory("256MB")
    assert fl.probe_audio(data).samples == info.samples + 576 * is_reused
    assert len(list(cache_directory.glob("v1/*/*"))) == (1 if is_reused else 2)
