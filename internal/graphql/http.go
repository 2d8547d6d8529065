package graphql

import (
	"errors"
	"fmt"
	"mime"
	"net/http"
	"net/url"
	"strings"

	"github.com/vektah/gqlparser/v2/gqlerror"
)

// The media types of GraphQL over HTTP.
const (
	plainJSON   = "application/json"
	graphqlJSON = "application/graphql-response+json"
)

func (s *Server) serveGet(w http.ResponseWriter, r *http.Request) {
	parameters, err := url.ParseQuery(r.URL.RawQuery)
	asked := request{Query: parameters.Get("query"), Operation: parameters.Get("operationName"), Variables: []byte(parameters.Get("variables"))}
	if err := errors.Join(err, asked.checkVariables()); err != nil {
		refuse(w, http.StatusBadRequest, err.Error())
		return
	}
	answer, _ := s.engine.answer(r.Context(), asked)
	reply(w, r, answer)
}

// servePost gives a subscription one answer, like a query.
func (s *Server) servePost(w http.ResponseWriter, r *http.Request) {
	if mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); mediaType != plainJSON {
		refuse(w, http.StatusUnsupportedMediaType, "send the request with Content-Type: "+plainJSON)
		return
	}
	answer, err := s.answerPost(w, r)
	_, oversize := errors.AsType[*http.MaxBytesError](err)
	switch {
	case oversize:
		refuse(w, http.StatusRequestEntityTooLarge, fmt.Sprintf("the request is larger than %d bytes", maxRequestBytes))
	case errors.Is(err, errBusy):
		w.Header().Set("Connection", "close") // or the server would wait for the rest of the body before it answers
		send(w, http.StatusServiceUnavailable, plainJSON, failure(busy()))
	case err != nil:
		refuse(w, http.StatusBadRequest, err.Error())
	default:
		reply(w, r, answer)
	}
}

func (s *Server) answerPost(w http.ResponseWriter, r *http.Request) (*response, error) {
	body, release, err := s.engine.receive(r.Context(), http.MaxBytesReader(w, r.Body, maxRequestBytes), r.ContentLength)
	if err != nil {
		return nil, err
	}
	defer release()
	asked, err := parseRequest(body)
	if err != nil {
		return nil, err
	}
	answer, _ := s.engine.answer(r.Context(), asked)
	return answer, nil
}

// reply gives an invalid query the status 200 in plain JSON, as GraphQL over HTTP asks, and as Hasura's clients expect.
func reply(w http.ResponseWriter, r *http.Request, answer *response) {
	mediaType, status := negotiate(r), http.StatusOK
	if mediaType == graphqlJSON && malformed(answer.errors) {
		status = http.StatusBadRequest
	}
	send(w, status, mediaType, answer)
}

// negotiate returns the first of the two media types that the client accepts.
func negotiate(r *http.Request) string {
	for accepted := range strings.SplitSeq(r.Header.Get("Accept"), ",") {
		mediaType, _, _ := mime.ParseMediaType(accepted)
		if mediaType == plainJSON || mediaType == graphqlJSON {
			return mediaType
		}
	}
	return plainJSON
}

func refuse(w http.ResponseWriter, status int, message string) {
	send(w, status, plainJSON, failure(gqlerror.List{{Message: message}}))
}

func send(w http.ResponseWriter, status int, mediaType string, answer *response) {
	defer answer.done()
	w.Header().Set("Content-Type", mediaType)
	w.Header().Add("Vary", "Accept")
	w.WriteHeader(status)
	_ = answer.write(w) // the client may have left
}
