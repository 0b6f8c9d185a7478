"""Message templates: their versions (`library`), and Liquid `rendering` inside a `sandbox`."""
