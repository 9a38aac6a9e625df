"""Reports as text for a terminal, Markdown, LaTeX or a web page."""
