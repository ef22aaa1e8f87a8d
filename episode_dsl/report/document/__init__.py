"""The report for people: one content model, rendered as HTML, PDF or DOCX."""
