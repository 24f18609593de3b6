// Command curio-client calls a proving daemon through Curio's own client package.
//
//	curio-client protocol         writes the descriptor of the protocol that Curio speaks
//	curio-client prove ADDRESS    reads a case as JSON, and prints its proof in hexadecimal
//	curio-client room ADDRESS     prints for how many of ten jobs Curio finds room
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/filecoin-project/curio/lib/cuzk"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
)

// These are Curio's default settings.
const (
	maxPending   = 10
	proveTimeout = 30 * time.Minute
)

// A proofCase is what Curio knows when it asks for a proof. Its bytes are base64 in JSON.
type proofCase struct {
	ID              string
	Kind            string
	RegisteredProof uint64
	Miner           uint64
	SectorNumber    uint64
	Payloads        [][]byte
	Randomness      []byte
	CommROld        []byte
	CommRNew        []byte
	CommDNew        []byte
}

// request fills in the fields that Curio does for this kind of proof.
func (c proofCase) request() (*cuzk.SubmitProofRequest, error) {
	r := &cuzk.SubmitProofRequest{
		RequestId:       c.ID,
		SectorSize:      2048,
		RegisteredProof: c.RegisteredProof,
		MinerId:         c.Miner,
	}
	switch c.Kind {
	case "porep":
		r.ProofKind, r.Priority = cuzk.ProofKind_POREP_SEAL_COMMIT, cuzk.Priority_NORMAL
		r.VanillaProof, r.SectorNumber = c.Payloads[0], c.SectorNumber
	case "snap":
		r.ProofKind, r.Priority = cuzk.ProofKind_SNAP_DEALS_UPDATE, cuzk.Priority_NORMAL
		r.VanillaProofs, r.SectorNumber = c.Payloads, c.SectorNumber
		r.CommROld, r.CommRNew, r.CommDNew = c.CommROld, c.CommRNew, c.CommDNew
	case "window":
		r.ProofKind, r.Priority = cuzk.ProofKind_WINDOW_POST_PARTITION, cuzk.Priority_HIGH
		r.VanillaProofs, r.Randomness = c.Payloads, c.Randomness
	case "winning":
		r.ProofKind, r.Priority = cuzk.ProofKind_WINNING_POST, cuzk.Priority_CRITICAL
		r.VanillaProofs, r.Randomness = c.Payloads, c.Randomness
	default:
		return nil, fmt.Errorf("unknown kind of proof %q", c.Kind)
	}
	return r, nil
}

func writeProtocol() error {
	file := (&cuzk.ProveRequest{}).ProtoReflect().Descriptor().ParentFile()
	data, err := proto.Marshal(protodesc.ToFileDescriptorProto(file))
	if err != nil {
		return err
	}
	_, err = os.Stdout.Write(data)
	return err
}

func prove(client *cuzk.Client) error {
	var c proofCase
	if err := json.NewDecoder(os.Stdin).Decode(&c); err != nil {
		return err
	}
	request, err := c.request()
	if err != nil {
		return err
	}
	result, err := client.Prove(context.Background(), request)
	if err != nil {
		return err
	}
	fmt.Printf("%x\n", result.Proof)
	return nil
}

func printRoom(client *cuzk.Client) error {
	room, err := client.HasCapacity(context.Background(), cuzk.ProofKind_POREP_SEAL_COMMIT)
	if err != nil {
		return err
	}
	fmt.Println(room)
	return nil
}

func run(arguments []string) error {
	commands := map[string]func(*cuzk.Client) error{"prove": prove, "room": printRoom}
	switch {
	case len(arguments) == 1 && arguments[0] == "protocol":
		return writeProtocol()
	case len(arguments) == 2 && commands[arguments[0]] != nil:
		client := cuzk.NewClient(arguments[1], maxPending, proveTimeout)
		defer client.Close()
		return commands[arguments[0]](client)
	}
	return errors.New("usage: curio-client protocol | prove ADDRESS | room ADDRESS")
}

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
