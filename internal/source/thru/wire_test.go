package thru

import (
	"encoding/hex"
	"encoding/json"
	"os"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/indexerd/indexerd/internal/testkit"
)

// The vectors were encoded by Thru's own code. Fields that indexerd does not declare are dropped on both sides.
func TestWireVectors(t *testing.T) {
	var vectors []struct {
		Message, Hex string
		JSON         json.RawMessage
	}
	text, err := os.ReadFile(testkit.Shared(t, "data/thru/wire-vectors.json"))
	if err == nil {
		err = json.Unmarshal(text, &vectors)
	}
	if err != nil {
		t.Fatal(err)
	}
	checked := 0
	for _, v := range vectors {
		kind, err := protoregistry.GlobalTypes.FindMessageByName(protoreflect.FullName("thru.services.v1" + v.Message[strings.LastIndexByte(v.Message, '.'):]))
		if err != nil {
			continue // a call that indexerd does not make
		}
		got, want := kind.New().Interface(), kind.New().Interface()
		wire, _ := hex.DecodeString(v.Hex)
		if err := (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(wire, got); err != nil {
			t.Fatalf("%s: %v", v.Message, err)
		}
		if err := (protojson.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(v.JSON, want); err != nil {
			t.Fatalf("%s: %v", v.Message, err)
		}
		if checked++; !proto.Equal(got, want) {
			t.Errorf("%s:\ngot %v\nwant %v", v.Message, got, want)
		}
	}
	if checked < 35 {
		t.Errorf("only %d of %d vectors were checked", checked, len(vectors))
	}
}
