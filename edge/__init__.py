"""The device runtime: capture, letterbox or tiles, engine, NMS, counting. It never imports torch."""
