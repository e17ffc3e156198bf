package httpapi

import (
	_ "embed"
	"net/http"

	"github.com/gin-gonic/gin"
	"go.yaml.in/yaml/v3"
)

//go:embed openapi.yaml
var openAPI []byte

func openAPIRoutes(admin *gin.RouterGroup) {
	admin.GET("/openapi.yaml", func(c *gin.Context) { reply(c, http.StatusOK, "application/yaml", openAPI) })
	admin.GET("/openapi.json", answer(func(*gin.Context, string) (any, error) {
		var document map[string]any
		err := yaml.Unmarshal(openAPI, &document)
		return document, err
	}))
}
