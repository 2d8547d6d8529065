package source

import (
	"errors"
	"testing"
)

func TestAPanicInAFlightIsAnErrorAndTheNextFlightGoes(t *testing.T) {
	var flights Flights[string, int]
	_, err := flights.Do(t.Context(), "head", func() (int, error) { panic("boom") })
	if _, caught := errors.AsType[*Panic](err); !caught {
		t.Errorf("got %v", err)
	}
	answer, err := flights.Do(t.Context(), "head", func() (int, error) { return 7, nil })
	if answer != 7 || err != nil {
		t.Errorf("the next flight gave %d, %v", answer, err)
	}
}
