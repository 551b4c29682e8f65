// deck.gl's own PointCloudLayer draws an instanced triangle per point, which is many times
// slower than GL points where there is no graphics card.
const discs = {
  name: "discs",
  vs: "layout(std140) uniform discsUniforms { float diameter; } discs;",
  uniformTypes: { diameter: "f32" },
};

const vs = `#version 300 es
in vec3 positions;
in vec4 colors;
out vec4 color;
void main() {
  int number = gl_VertexID + 1;
  geometry.pickingColor = vec3(number & 255, (number >> 8) & 255, number >> 16);
  gl_Position = project_position_to_clipspace(positions, vec3(0), vec3(0), geometry.position);
  DECKGL_FILTER_GL_POSITION(gl_Position, geometry);
  float pixels = discs.diameter * project.scale * project.focalDistance / gl_Position.w;
  gl_PointSize = clamp(pixels, 1.5, 40.0) * project.devicePixelRatio;
  color = colors;
  DECKGL_FILTER_COLOR(color, geometry);
}`;

const fs = `#version 300 es
precision highp float;
in vec4 color;
out vec4 fragColor;
void main() {
  if (length(gl_PointCoord - 0.5) > 0.5) discard;
  fragColor = color;
  DECKGL_FILTER_COLOR(fragColor, geometry);
}`;

// Draws the first `count` points of its data as discs, `diameter` metres across.
class PointsLayer extends deck.Layer {
  static layerName = "PointsLayer";

  initializeState() {
    const attributes = this.getAttributeManager();
    attributes.add({
      positions: { size: 3, accessor: "getPosition" },
      colors: { size: 4, type: "unorm8", accessor: "getColor" },
    });
    const model = new luma.Model(this.context.device, {
      ...this.getShaders({ vs, fs, modules: [deck.project32, deck.picking, discs] }),
      topology: "point-list",
      isInstanced: false,
      bufferLayout: attributes.getBufferLayouts(),
    });
    this.setState({ model });
  }

  draw() {
    const { model } = this.state;
    model.shaderInputs.setProps({ discs: { diameter: this.props.diameter } });
    model.setVertexCount(this.props.count);
    model.draw(this.context.renderPass);
  }
}
