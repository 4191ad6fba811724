"""Bar charts in SVG, two to a row."""

WIDTH, LABEL, BAR, LINE = 440, 140, 190, 20


def panel(title, figures, left, top):
    largest = max(value for value, _ in figures.values())
    parts = [f'<text x="{left}" y="{top}" font-weight="bold">{title}</text>']
    for number, (name, (value, text)) in enumerate(figures.items(), 1):
        y, length = top + number * LINE, max(1, round(BAR * value / largest))
        colour = "#1a7f37" if name.startswith("agentjail") else "#8c959f"
        parts += [
            f'<text x="{left}" y="{y}">{name}</text>',
            f'<rect x="{left + LABEL}" y="{y - 12}" width="{length}" height="14" fill="{colour}"/>',
            f'<text x="{left + LABEL + length + 5}" y="{y}">{text}</text>',
        ]
    return parts


def draw(panels):
    """`panels` is title → name → value and text."""
    height = (max(map(len, panels.values())) + 2) * LINE
    parts = [part for number, (title, figures) in enumerate(panels.items())
             for part in panel(title, figures, 10 + number % 2 * WIDTH, 24 + number // 2 * height)]
    size = f'width="{2 * WIDTH}" height="{(len(panels) + 1) // 2 * height}"'
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">',
        f'<rect {size} fill="white"/>', *parts, "</svg>", ""])
