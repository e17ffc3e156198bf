package httpapi

import "github.com/gin-gonic/gin"

// join takes an agent's announcement, which only the scheduler reads.
func (s *server) join(c *gin.Context, _ string) (any, error) {
	r := c.Request
	if err := s.Guard.Join(sourceOf(r)); err != nil {
		return nil, err
	}
	body, err := s.readAll(c, maxShortBody)
	if err != nil {
		return nil, err
	}
	return s.Join(r.Context(), body)
}
