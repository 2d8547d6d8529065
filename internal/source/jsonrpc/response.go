package jsonrpc

import (
	"bufio"
	"bytes"
	"cmp"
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
	r.buffered.Reset(nil)
	if r.decoder.InputOffset() > 1<<20 {
		r.decoder = jsontext.Decoder{} // its buffer may have grown as large
	}
	readers.Put(r) // not after a panic, which would leave the decoder in use
	return err
}

// readAnswers settles each call that the response answers, and returns the first error.
func readAnswers(dec *jsontext.Decoder, calls []*Call) error {
	// stray is a refusal that names no call. It stands for all that are left unanswered.
	var stray *Error
	readOne := func() error {
		a, err := readAnswer(dec, calls)
		if err != nil {
			return err
		}
		if a.call == nil {
			stray = cmp.Or(a.refusal, stray)
		}
		return a.settle()
	}
	if err := readOneOrMany(dec, readOne); err != nil {
		return err
	}
	for _, call := range calls {
		if errors.Is(call.Err, ErrUnanswered) && stray != nil {
			return stray
		}
		if call.Err != nil {
			return call.Err
		}
	}
	return nil
}

func readOneOrMany(dec *jsontext.Decoder, read func() error) error {
	if dec.PeekKind() != '[' {
		return read()
	}
	if _, err := dec.ReadToken(); err != nil {
		return err
	}
	for dec.PeekKind() != ']' {
		if err := read(); err != nil {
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
	// bare is an error's members at the top of the answer, where some gateways put them.
	bare    wireError
	decoded bool
	// early is a result that came before its id.
	early jsontext.Value
}

func readAnswer(dec *jsontext.Decoder, calls []*Call) (*answer, error) {
	token, err := dec.ReadToken()
	if err != nil {
		return nil, fmt.Errorf("the answer is not JSON-RPC: %w", err)
	}
	if token.Kind() != '{' {
		return nil, errors.New("the answer is not JSON-RPC")
	}
	a := new(answer)
	if len(calls) == 1 {
		a.call = calls[0]
	}
	for dec.PeekKind() != '}' {
		if err := a.readMember(dec, calls); err != nil {
			return nil, withoutGoTypes(err)
		}
	}
	if a.refusal == nil && a.bare.Message != nil && !a.decoded && a.early == nil {
		a.refusal = a.bare.asError()
	}
	_, err = dec.ReadToken()
	return a, err
}

func (a *answer) readMember(dec *jsontext.Decoder, calls []*Call) error {
	name, err := dec.ReadToken()
	if err != nil {
		return err
	}
	switch name := name.String(); {
	case name == "error":
		text, err := dec.ReadValue()
		a.refusal = parseError(text)
		return err
	case name == "code":
		return json.UnmarshalDecode(dec, &a.bare.Code)
	case name == "message":
		return json.UnmarshalDecode(dec, &a.bare.Message)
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
	case a.call == nil && a.refusal == nil:
		return errors.New("the answer is to a call that was not made")
	case a.call == nil: // a stray refusal
	case a.refusal != nil && a.call.Accept != nil && a.call.Accept(a.refusal):
		a.call.Err = nil
	case a.refusal != nil:
		a.call.Err = a.refusal
	case a.decoded:
		a.call.Err = nil
	case a.early != nil:
		if err := json.Unmarshal(a.early, a.call.Result, lenient); err != nil {
			return withoutGoTypes(err)
		}
		a.call.Err = nil
	}
	return nil
}

// withoutGoTypes respells a failure to decode a result in terms of the node's answer alone.
func withoutGoTypes(err error) error {
	mismatch, ok := errors.AsType[*json.SemanticError](err)
	switch {
	case !ok:
		return err
	case mismatch.Err != nil:
		return withoutGoTypes(mismatch.Err)
	case mismatch.JSONPointer == "":
		return errors.New("the node's result is of an unexpected kind")
	}
	return fmt.Errorf("the node's answer has a value of an unexpected kind at %.200q", mismatch.JSONPointer)
}
