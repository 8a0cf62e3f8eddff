"""Self-contained HTML pages. Jinja2 and Matplotlib are loaded only when one is made."""
