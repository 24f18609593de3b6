module curio-client

go 1.26

require github.com/filecoin-project/curio v1.28.4
