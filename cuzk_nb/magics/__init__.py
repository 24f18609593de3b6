"""The IPython magics. They parse arguments, call the library and display what it returns."""
