import av
import numpy as np
import pytest

from EviGroundLib.errors import InputError
from EviGroundLib.imaging.io.echo_clips import read_echo_clip
from EviGroundLib.models.tavr_vlm.synthetic import write_echo_clip


def test_a_video_and_a_cine_of_one_clip_give_the_same_frames(tmp_path):
    frames = np.zeros((8, 32, 32), np.uint8)
    for index, frame in enumerate(frames):
        frame[: 4 * index] = 200
    write_echo_clip(frames, tmp_path / "clip")
    with av.open(tmp_path / "clip.avi", "w") as video:
        stream = video.add_stream("mjpeg", 25, width=32, height=32, pix_fmt="yuvj420p")
        for frame in [*(av.VideoFrame.from_ndarray(frame, "gray") for frame in frames), None]:
            video.mux(stream.encode(frame))
    cine = read_echo_clip(tmp_path / "clip", 4, 8)
    assert cine.mean(axis=(1, 2)) == pytest.approx(np.arange(4) / 4 * 200 / 255)
    assert read_echo_clip(tmp_path / "clip.avi", 4, 8) == pytest.approx(cine, abs=0.03)
    write_echo_clip(frames[0], tmp_path / "still.dcm")
    (tmp_path / "text.mp4").write_text("no video")
    for name, cause in (("still.dcm", "still picture"), ("text.mp4", "cannot be read"), ("gone", "cannot be read")):
        with pytest.raises(InputError, match=cause):
            read_echo_clip(tmp_path / name, 4, 8)


def test_a_real_color_cine_is_read(samples):
    clip = read_echo_clip(samples("examples_ybr_color.dcm") / "examples_ybr_color.dcm", 8, 64)
    assert clip.shape == (8, 64, 64) and np.median(clip) < 0.1 < clip.max() and clip.std(axis=0).max() > 0.02
