package graphql

import (
	"strings"
	"testing"
)

func TestAPanicInALiveQueryIsItsAnswer(t *testing.T) {
	withoutEngine := &hub{}
	answer, _ := withoutEngine.answer(t.Context(), request{Query: "subscription { _meta { stream } }"})
	if len(answer.errors) != 1 || !strings.Contains(answer.errors[0].Message, "a bug in indexerd") {
		t.Errorf("got %v", answer.errors)
	}
}
