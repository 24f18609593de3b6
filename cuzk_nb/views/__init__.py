"""What users see: result cards and Bokeh figures."""
