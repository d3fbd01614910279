"""All of edgeelm that runs on the device. It needs neither torch nor onnx."""

import os

# Errors name their cause in one line of ours. OpenCV reads this once, when it first touches a video.
os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
