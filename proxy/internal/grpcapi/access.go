package grpcapi

import (
	"context"
	"net/http"

	"github.com/berth-gateway/berth/proxy/internal/auth"
	"github.com/berth-gateway/berth/proxy/internal/h2"
)

// access is who may make a call.
type access int

const (
	anyone access = iota
	inferrers
	admins
)

// check admits the caller, or says why not.
func (s *server) check(ctx context.Context, who access) (auth.Caller, error) {
	switch who {
	case admins:
		return auth.Caller{}, s.Guard.Control(sourceOf(ctx))
	case inferrers:
		return s.identify(ctx)
	default:
		return auth.Caller{}, nil
	}
}

func (s *server) identify(ctx context.Context) (caller auth.Caller, err error) {
	if s.Guard.HasKeys() {
		if caller, err = s.Guard.Identify(firstValue(ctx, "authorization")); err != nil || caller.HasKey() {
			return caller, err
		}
	}
	if firstValue(ctx, "origin") == "" {
		return caller, nil
	}
	return caller, s.sites.Admit("", sourceOf(ctx).Header) // a browser's call, through a gRPC-Web proxy
}

func sourceOf(ctx context.Context) auth.Source {
	stream := h2.StreamOf(ctx)
	from := auth.Source{Peer: stream.RemoteAddr().String(), Local: stream.LocalAddr().String(), Header: http.Header{}}
	for key, values := range stream.Metadata() {
		from.Header[http.CanonicalHeaderKey(key)] = values
	}
	return from
}
