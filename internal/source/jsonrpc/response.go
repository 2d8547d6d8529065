package jsonrpc

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Chain data may hold any bytes, and looking for repeated names is a large part of parsing.
var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// A reader is kept for its buffers. The decoder alone would read 4 kB at a time, with a system call each.
type reader struct {
	buffered *bufio.Reader
	decoder  jsontext.Decoder
}

var readers = sync.Pool{New: func() any { return &reader{buffered: bufio.NewReaderSize(nil, 64<<10)} }}

func readResponse(body io.Reader, calls []*Call) error {
	r := readers.Get().(*reader)
	r.buffered.Reset(body)
	r.decoder.Reset(r.buffered, lenient)
	err := readAnswers(&r.decoder, calls)
	if r.buffered.Reset(nil); r.decoder.InputOffset() > 1<<20 {
		r.decoder = jsontext.Decoder{} // its buffer may have grown as large
	}
	readers.Put(r) // not after a panic, which would leave the decoder in use
	return err
}

func readAnswers(dec *jsontext.Decoder, calls []*Call) error {
	if dec.PeekKind() != '[' {
		return readAnswer(dec, calls)
	}
	if _, err := dec.ReadToken(); err != nil {
		return err
	}
	for dec.PeekKind() != ']' {
		if err := readAnswer(dec, calls); err != nil {
			return err
		}
	}
	_, err := dec.ReadToken()
	return err
}

// An answer is one object of a response, as far as it has been read.
type answer struct {
	call    *Call
	refusal *Error
	decoded bool
	// early is a result that came before its id.
	early jsontext.Value
}

func readAnswer(dec *jsontext.Decoder, calls []*Call) error {
	token, err := dec.ReadToken()
	if err != nil {
		return fmt.Errorf("the answer is not JSON-RPC: %w", err)
	}
	if token.Kind() != '{' {
		return errors.New("the answer is not JSON-RPC")
	}
	var a answer
	if len(calls) == 1 {
		a.call = calls[0]
	}
	for dec.PeekKind() != '}' {
		if err := a.readMember(dec, calls); err != nil {
			return err
		}
	}
	if _, err := dec.ReadToken(); err != nil {
		return err
	}
	return a.settle()
}

func (a *answer) readMember(dec *jsontext.Decoder, calls []*Call) error {
	name, err := dec.ReadToken()
	if err != nil {
		return err
	}
	switch name := name.String(); {
	case name == "error":
		return json.UnmarshalDecode(dec, &a.refusal)
	case name == "id" && a.call == nil:
		id, err := dec.ReadValue()
		if n, _ := strconv.Atoi(string(bytes.Trim(id, `"`))); n >= 1 && n <= len(calls) {
			a.call = calls[n-1]
		}
		return err
	case name == "result" && a.call != nil && dec.PeekKind() != 'n':
		a.decoded = true
		return json.UnmarshalDecode(dec, a.call.Result)
	case name == "result": // a null waits too, since some nodes send one beside an error
		return json.UnmarshalDecode(dec, &a.early)
	}
	return dec.SkipValue()
}

func (a *answer) settle() error {
	switch {
	case a.call == nil && a.refusal != nil: // of the whole batch
		return a.refusal
	case a.call == nil:
		return errors.New("the answer is to a call that was not made")
	case a.refusal != nil:
		a.call.Err = a.refusal
	case a.decoded:
		a.call.Err = nil
	case a.early != nil:
		a.call.Err = nil
		return json.Unmarshal(a.early, a.call.Result, lenient)
	}
	return nil
}
