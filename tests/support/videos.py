"""Video files for tests."""

from fractions import Fraction

import av


def write_video(path, images, fps=30, times_ms=None, crf=12):
    """H.264 with a key frame every ten, at a steady rate or at the times given."""
    with av.open(str(path), "w") as container:
        options = {"crf": str(crf), "preset": "ultrafast", "g": "10"}
        stream = container.add_stream("libx264", rate=fps, options=options)
        stream.codec_context.time_base = Fraction(1, 1000)
        for index, image in enumerate(images):
            if index == 0:
                stream.height, stream.width = image.shape[:2]
            frame = av.VideoFrame.from_ndarray(image, "bgr24")
            frame.pts = times_ms[index] if times_ms else round(1000 * index / fps)
            frame.time_base = Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path
