// The options for making a tensor of an image, and an image of a tensor.
export type ImageFormat = 'RGB' | 'RGBA' | 'BGR' | 'RBG';
export type ImageTensorLayout = 'NHWC' | 'NCHW';

type PerChannel = number | [number, number, number] | [number, number, number, number];

export interface OptionsFormat {
  format?: ImageFormat;
}
export interface OptionsTensorFormat {
  tensorFormat?: ImageFormat;
}
export interface OptionsTensorDataType {
  /** Ignored: the tensor is float32. */
  dataType?: 'float32' | 'uint8';
}
export interface OptionsTensorLayout {
  tensorLayout?: ImageTensorLayout;
}
export interface OptionsDimensions {
  height?: number;
  width?: number;
}
/** These crop or pad an `ImageData` or an element, from its top left corner. Nothing is scaled. */
export interface OptionResizedDimensions {
  resizedHeight?: number;
  resizedWidth?: number;
}
export interface OptionsNormalizationParameters {
  /** An element is `(pixel + bias) / mean`. The defaults are 0 and 255. */
  norm?: { bias?: PerChannel; mean?: PerChannel };
}

export type TensorFromImageDataOptions = OptionResizedDimensions &
  OptionsTensorFormat &
  OptionsTensorLayout &
  OptionsTensorDataType &
  OptionsNormalizationParameters;
export type TensorFromImageElementOptions = TensorFromImageDataOptions;
export type TensorFromImageBitmapOptions = TensorFromImageDataOptions;
export type TensorFromUrlOptions = TensorFromImageDataOptions & OptionsDimensions;

export type TensorToImageDataOptions = OptionsTensorLayout & OptionsFormat & OptionsNormalizationParameters;
export type TensorToDataUrlOptions = TensorToImageDataOptions;

export interface ConversionUtils {
  toDataURL(options?: TensorToDataUrlOptions): string;
  toImageData(options?: TensorToImageDataOptions): ImageData;
}
