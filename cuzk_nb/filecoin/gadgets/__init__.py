"""The parts that Filecoin's circuits share, with bellperson's and neptune's rows."""
