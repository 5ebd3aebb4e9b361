"""A window that shows the frames with their boxes."""

import time
from collections.abc import Callable, Sequence

import cv2
from PIL import Image as Pillow

from ..core.errors import PestwatchError, first_line
from ..core.resizing import resize, scaled_size
from ..detect.detector import Result
from .drawing import annotate

_LONG_SIDE = 1280
_SECONDS_BETWEEN_VIDEO_FRAMES = 1 / 30


class Preview:
    """Through Tk, since headless OpenCV has no windows. A photo stays until a key is pressed."""

    def __init__(self, classes: Sequence[str], on_quit: Callable[[], None]) -> None:
        try:
            import tkinter

            self._window = tkinter.Tk()
        except Exception as error:  # ImportError, or the TclError that only the import defines
            raise PestwatchError(f"no window can open ({first_line(error)}); use --save instead") from None
        self._classes, self._on_quit = classes, on_quit
        self._picture = tkinter.Label(self._window)
        self._picture.pack()
        self._pressed = tkinter.BooleanVar(self._window)
        self._window.bind("<Key>", lambda event: self._press(event.keysym in ("q", "Escape")))
        self._window.protocol("WM_DELETE_WINDOW", lambda: self._press(True))
        self._shown_at = 0.0

    def write(self, result: Result) -> None:
        from PIL import ImageTk

        frame, found = result.frame, result.detections
        if not frame.is_photo and time.monotonic() - self._shown_at < _SECONDS_BETWEEN_VIDEO_FRAMES:
            return
        scale = min(_LONG_SIDE / max(frame.size), 0.85 * self._window.winfo_screenheight() / frame.size[1], 1)
        size = scaled_size(frame.size, scale)
        image = annotate(
            resize(frame.picture.render(size), size), found.with_boxes(found.xyxy * scale), self._classes
        )
        # Tk does not keep its own reference to the picture.
        self._shown = ImageTk.PhotoImage(Pillow.fromarray(cv2.cvtColor(image, cv2.COLOR_BGR2RGB)))
        self._picture.configure(image=self._shown)
        self._window.title(f"pestwatch: {frame.source!r} ({'any key: next; ' * frame.is_photo}q: quit)")
        self._pressed.set(False)
        self._window.update()
        while frame.is_photo and not self._pressed.get():  # not wait_variable, which Ctrl-C cannot end
            time.sleep(0.02)
            self._window.update()
        self._shown_at = time.monotonic()

    def stop_waiting(self) -> None:
        self._pressed.set(True)

    def close(self) -> None:
        self._window.destroy()

    def _press(self, quits: bool) -> None:
        self.stop_waiting()
        if quits:
            self._on_quit()
