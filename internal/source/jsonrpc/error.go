package jsonrpc

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// An Error is the node's refusal of a call. Its `data` is dropped, as it may hold a stack trace.
type Error struct {
	Code    int
	Message string
}

// MethodNotFound is the code for a method that the node lacks.
const MethodNotFound = -32601

func (e *Error) Error() string { return fmt.Sprintf("error %d: %.500q", e.Code, e.Message) }

// ErrUnanswered means that the response held neither a result nor an error for a call.
var ErrUnanswered = errors.New("the node left a call unanswered")

var (
	rateWords = regexp.MustCompile(`(?i)rate.?limit|request (rate|limit|count)|too many requests|compute units|credits|capacity limit|quota`)
	// A limit on size is often worded like one on the rate, and a contract can put any words in its revert.
	otherWords = regexp.MustCompile(`(?i)\b(range|ranges|blocks|results)\b|^execution reverted`)
)

// SpeaksOfRate reports whether a node's message is about a rate limit or a quota. Codes do not tell: -32005 also means too many results.
func SpeaksOfRate(message string) bool {
	return rateWords.MatchString(message) && !otherWords.MatchString(message)
}

func (e *Error) isRateLimit() bool {
	return SpeaksOfRate(e.Message) || e.Code == http.StatusTooManyRequests && !otherWords.MatchString(e.Message)
}

// refusesSize reports whether the body of an HTTP error speaks of a limit on size, and of none on the rate.
func refusesSize(body []byte) bool {
	message := MessageIn(body)
	return otherWords.MatchString(message) && !rateWords.MatchString(message)
}

var messageMember = regexp.MustCompile(`"message"\s*:\s*"((?:[^"\\]|\\.)*)"`)

// MessageIn returns the node's own words in the body of an HTTP error, which may be cut off. A gateway's HTML page has none.
func MessageIn(body []byte) string {
	if bytes.HasPrefix(bytes.TrimSpace(body), []byte("<")) {
		return ""
	}
	if m := messageMember.FindSubmatch(body); m != nil {
		return string(m[1])
	}
	return string(body)
}

// A wireError is an error's members, which nodes give in more than one type.
type wireError struct {
	Code    jsontext.Value `json:"code"`
	Message jsontext.Value `json:"message"`
}

func (w wireError) asError() *Error {
	code, _ := strconv.Atoi(textOf(w.Code)) // 0 stands for a code that is no number
	return &Error{Code: code, Message: textOf(w.Message)}
}

// parseError reads the member `error`, which may be an object, a bare string or null.
func parseError(text jsontext.Value) *Error {
	if text.Kind() == 'n' {
		return nil
	}
	var wire wireError
	if json.Unmarshal(text, &wire, lenient) != nil || wire.Message == nil {
		wire.Message = text
	}
	return wire.asError()
}

// textOf returns the content of a JSON string, and any other value as it is written.
func textOf(value jsontext.Value) string {
	var text string
	if json.Unmarshal(value, &text, lenient) != nil {
		return string(value)
	}
	return text
}
