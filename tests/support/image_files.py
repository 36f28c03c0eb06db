"""Writes the image formats that Pillow alone cannot."""

import io

import imagecodecs
import numpy as np
import pillow_heif
import tifffile
from PIL import Image

from support.media import encode, picture


def noise(shape, dtype, bits=None, seed=0):
    """Values from the whole range of the type, or of that many bits."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "f":
        return (rng.standard_normal(shape) * 1000).astype(dtype)
    unused = 8 * dtype.itemsize - (bits or 8 * dtype.itemsize)
    limits = np.iinfo(dtype)
    return rng.integers(limits.min >> unused, limits.max >> unused, shape, dtype, endpoint=True)


def tiff(array, **options):
    tifffile.imwrite(data := io.BytesIO(), array, **options)
    return data.getvalue()


def heif(pixels, **options):
    """uint16 is stored as its top 10 bits."""
    mode = ["L", "LA", "RGB", "RGBA"][pixels.shape[2] - 1] + ";16" * (pixels.dtype == np.uint16)
    image = pillow_heif.from_bytes(mode, pixels.shape[1::-1], pixels.tobytes())
    image.save(data := io.BytesIO(), enc_params={"preset": "ultrafast"}, **options)
    return data.getvalue()


def jpeg2000(array, **options):
    return bytes(imagecodecs.jpeg2k_encode(array, reversible=True, planar=False, **options))


def netpbm(kind, samples, maxval):
    """Any of P1 to P7, with comments wherever they may be."""
    height, width, depth = samples.shape
    if kind == 7:
        header = f"P7\n# 1 2\nWIDTH {width}\nHEIGHT {height}\nDEPTH {depth}\nMAXVAL {maxval}\n"
        header += "TUPLTYPE ANY\nENDHDR\n"
    else:
        header = f"P{kind}\r\n# 1 2\n{width} # 3\n\t{height}\n"
        header += f"#\n{maxval}\n" * (kind not in (1, 4))
    if kind <= 3:
        rows = [(" " * (kind > 1)).join(map(str, row.ravel())) for row in samples]
        return (header + " # 45\n".join(rows) + "\n").encode()
    if kind == 4:
        return header.encode() + np.packbits(samples[..., 0], axis=1).tobytes()
    return header.encode() + samples.astype(">u2" if maxval > 255 else "u1").tobytes()


def small_files():
    """One of each kind, to cut and to damage."""
    colours, bands = picture(24, 40, channels=4), noise((24, 40, 5), "u2", bits=12)
    grey = {"photometric": "minisblack"}
    return {
        "tiles.tif": tiff(bands, planarconfig="contig", tile=(16, 16), compression="zlib", **grey),
        "packed.tif": tiff(bands[..., 0], bitspersample=12, byteorder=">"),
        "float.tif": tiff(noise((9, 7), "f4"), compression="lzw", predictor=True, bigtiff=True),
        "pages.tif": tiff(noise((5, 12, 12), "i2"), **grey),
        "rows.tif": tiff(bands[:9, :11], **grey),
        "imagej.tif": tiff(noise((2, 9, 7), "u1"), imagej=True),
        **{f"{kind}.pbm": netpbm(kind, noise((9, 13, 1), "u1", 1), 1) for kind in (1, 4)},
        **{f"{kind}.ppm": netpbm(kind, bands[:9, :7, :3], 4095) for kind in (3, 6, 7)},
        "float.pfm": encode(Image.fromarray(noise((9, 7), "f4")), "PPM"),
        "alpha.heic": heif(colours),
        "grid.heic": heif(picture(70, 130), tile_size=64),
        "deep.heic": heif(bands[..., :1] << 4),
        "tiles.jp2": encode(colours, "JPEG2000", tile_size=(16, 16), num_resolutions=3),
        "lossy.j2k": encode(colours[..., :3], "JPEG2000", no_jp2=True, irreversible=True),
        "bands.jp2": jpeg2000(bands[:12, :12], bitspersample=12),
    }
