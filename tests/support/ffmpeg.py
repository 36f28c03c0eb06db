"""The ffmpeg command, to make files and as the reference decoder."""

import shlex
import subprocess

import numpy as np

X264 = "-c:v libx264 -g 20 -bf 3"
KINDS = {
    "b_pyramid.mp4": f"{X264} -b_strategy 0",
    "fragments.mp4": f"{X264} -movflags frag_keyframe+empty_moov",
    "intra_refresh.mp4": "-c:v libx264 -x264-params intra-refresh=1:keyint=20",
    "false_times.mp4": f"{X264} -b_strategy 0 -bsf:v setts=pts=N*512:dts=N*512",
    "interlaced.mov": f"{X264} -flags +ildct",
    "full_chroma.mov": f"{X264} -pix_fmt yuv444p",
    "grey.mkv": "-c:v ffv1 -pix_fmt gray",
    "open_gop.mkv": f"{X264} -x264-params open-gop=1",
    "open_gop.ts": f"{X264} -x264-params open-gop=1",
    "h264.avi": X264,
    "h264.flv": X264,
    "hevc.mp4": "-c:v libx265 -x265-params keyint=20:log-level=0",
    "hevc_layers.mkv": "-c:v libx265 -x265-params keyint=20:temporal-layers=1:log-level=0",
    "hevc.ts": "-c:v libx265 -x265-params keyint=20:log-level=0",
    "mpeg4.avi": "-c:v mpeg4 -g 20 -bf 2",
    "packed.avi": "-c:v libxvid -g 20 -bf 2",
    "mpeg4.mp4": "-c:v mpeg4 -g 20 -bf 2",
    "mpeg2.mpg": "-c:v mpeg2video -g 15 -bf 2",
    "vp8.webm": "-c:v libvpx -g 30 -auto-alt-ref 1 -lag-in-frames 16",
    "vp9.webm": "-c:v libvpx-vp9 -g 30 -cpu-used 8",
    "av1.mkv": "-c:v libaom-av1 -cpu-used 8 -usage realtime -g 2",
    "theora.ogv": "-c:v libtheora -q:v 9 -g 20",
    "palette.avi": "-c:v rawvideo -pix_fmt pal8",
    "palette.mov": "-c:v rawvideo -pix_fmt pal8",
    "raw.y4m": "",
    "mpeg2.mxf": "-c:v mpeg2video -g 15 -bf 2",
    "animation.gif": "-pix_fmt rgb8",
}


def ffmpeg(arguments, **paths):
    words = [word.format(**paths) for word in shlex.split(arguments)]
    return subprocess.run(
        ["ffmpeg", "-v", "error", "-y", *words], check=True, capture_output=True
    ).stdout


def make_video(path, options, frames=90, size="96x64"):
    ffmpeg(
        f"-f lavfi -i testsrc2=s={size}:r=25 -frames:v {frames} -pix_fmt yuv420p {options} {{out}}",
        out=path,
    )
    return path


def make_sound(path, seconds=6, options=""):
    sweep = "aevalsrc=0.5*sin(300*t*t+900*t)|0.3*sin(5000*t):s=44100"
    ffmpeg(f"-f lavfi -i {sweep} -t {seconds} {options} {{out}}", out=path)
    return path


def reference_frames(path, shape, stream="v:0"):
    flags = "-fps_mode passthrough -sws_flags neighbor+accurate_rnd+full_chroma_int"
    raw = ffmpeg(f"-i {{path}} -map 0:{stream} {flags} -f rawvideo -pix_fmt rgb24 -", path=path)
    return np.frombuffer(raw, np.uint8).reshape(-1, *shape[1:])


def reference_sound(path, channels, options=""):
    raw = ffmpeg(f"-i {{path}} -vn {options} -f f32le -", path=path)
    return np.frombuffer(raw, np.float32).reshape(-1, channels).T
